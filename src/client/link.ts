// One connection to one member. It carries bytes, tries nothing twice, and notices silence.
import { connect as connectHttp2 } from "node:http2";
import type { ClientHttp2Session } from "node:http2";
import type { Socket } from "node:net";
import type { ConnectionOptions } from "node:tls";
import { MiB } from "../base/bytes.ts";
import { requesterOf } from "../base/requester.ts";
import type { Requester } from "../base/requester.ts";
import { Code, EtcdError } from "../wire/errors.ts";
import { NO_BYTES } from "../wire/protobuf.ts";
import { UnavailableError } from "./errors.ts";
import type { Limit } from "./limit.ts";
import { dial, neverBlocking } from "./socket.ts";
import { Stream } from "./stream.ts";
import type { Carrier, Listener } from "./stream.ts";

export interface LinkOptions {
  readonly tls: ConnectionOptions | undefined;
  readonly silenceMs: number;
}

export interface CallHeaders {
  readonly token: string | undefined;
  /** A member that is cut off from its cluster should fail the call, and not sit on it. */
  readonly needsLeader: boolean;
}

/** Any answer shows life, Unimplemented too. etcd hangs up on HTTP/2 pings that come this often. */
const PROBE_PATH = "/grpc.health.v1.Health/Check";
/** Silence is counted in checks, so that a stall of this process is not taken for the member's. */
const CHECKS_PER_SILENCE = 4;
const ANONYMOUS: CallHeaders = { token: undefined, needsLeader: false };
const WINDOW_BYTES = 2 * MiB;
/** A connection runs out of stream IDs at twice this. */
const LAST_STREAM_ID = 2 ** 30;

export class Link implements Carrier {
  readonly url: URL;
  /** Settles when the member has first answered, or cannot be reached. */
  readonly ready: Promise<void>;
  failure: EtcdError | undefined;

  readonly #socket: Socket;
  readonly #session: ClientHttp2Session;
  readonly #request: Requester;
  readonly #watchdog: NodeJS.Timeout;
  readonly #onClosed: () => void;
  #state: "dialling" | "open" | "retired" | "closed" = "dialling";
  #streams = 0;
  #bytesRead = 0;
  #silentChecks = 0;

  constructor(url: URL, { tls, silenceMs }: LinkOptions, onClosed: () => void) {
    this.url = url;
    this.#onClosed = onClosed;
    this.#socket = dial(url, tls);
    this.#session = connectHttp2(url, {
      createConnection: () => neverBlocking(this.#socket),
      settings: { initialWindowSize: WINDOW_BYTES, enablePush: false },
      // Past 10 MB of unsent requests, Node would break the streams that get an answer.
      maxSessionMemory: 2 ** 31,
    });
    this.#request = requesterOf(this.#session);
    // The streams fail too, and say why.
    this.#session.on("error", () => {}).once("close", () => this.retire());
    this.#session.once("remoteSettings", () => this.#onGreeted());
    const check = (): void => this.#checkForLife(silenceMs);
    this.#watchdog = setInterval(check, silenceMs / CHECKS_PER_SILENCE).unref();
    this.ready = this.#probe().then((cause) => {
      if (this.isReady) return;
      this.cut(new UnavailableError("the connection failed"));
      throw new UnavailableError(`cannot reach ${url.origin}: ${cause}`);
    });
  }

  get isReady(): boolean {
    return this.#state === "open" && this.#takesCalls;
  }

  open(path: string, { token, needsLeader }: CallHeaders, listener: Listener): Stream {
    if (!this.#takesCalls) throw new UnavailableError("the connection is closed");
    const http2 = this.#request({
      ":method": "POST",
      ":authority": this.url.host,
      ":path": path,
      "content-type": "application/grpc",
      te: "trailers",
      token,
      hasleader: needsLeader ? "true" : undefined,
    });
    if (this.#streams++ === 0) this.#socket.ref();
    if ((http2.id ?? 0) > LAST_STREAM_ID) this.retire();
    return new Stream(http2, this, listener);
  }

  /** Sends one message for one answer. */
  call(path: string, headers: CallHeaders, request: Buffer, limit?: Limit): Promise<Buffer> {
    return new Promise((resolve, reject) => {
      let response: Buffer | undefined;
      const stream = this.open(path, headers, {
        onMessage: (message) => void (response = message),
        onEnd(error) {
          if (response !== undefined) resolve(response);
          else reject(error ?? new EtcdError(Code.Internal, "the call ended with no response"));
        },
      });
      stream.write(request);
      stream.end();
      limit?.onStop(() => stream.cancel());
    });
  }

  onStreamEnd(): void {
    if (--this.#streams > 0) return;
    // An idle client does not keep its program running.
    this.#socket.unref();
    if (this.#state === "retired") this.#close();
  }

  /** Takes no more calls, and closes after the last one. */
  retire(): void {
    if (this.#state === "closed") return;
    this.#state = "retired";
    if (this.#streams === 0) this.#close();
  }

  /** Ends its calls with this error. */
  cut(error: EtcdError): void {
    if (this.#state === "closed") return;
    this.failure = error;
    this.#close();
  }

  get #takesCalls(): boolean {
    return !this.#session.closed && !this.#session.destroyed;
  }

  #onGreeted(): void {
    if (this.#state !== "dialling" || !this.#takesCalls) return;
    this.#state = "open";
    this.#session.setLocalWindowSize(WINDOW_BYTES);
  }

  #close(): void {
    this.#state = "closed";
    clearInterval(this.#watchdog);
    this.#session.destroy();
    // The session would wait for the member, which may be frozen.
    this.#socket.destroy();
    this.#onClosed();
  }

  /** Resolves with what went wrong, should the link turn out to be down. */
  #probe(): Promise<string> {
    return this.call(PROBE_PATH, ANONYMOUS, NO_BYTES).then(
      () => "the member hung up",
      (error: Error) => error.message,
    );
  }

  #checkForLife(silenceMs: number): void {
    const { bytesRead } = this.#socket;
    const isSilent = bytesRead === this.#bytesRead && this.#streams > 0;
    this.#bytesRead = bytesRead;
    this.#silentChecks = isSilent ? this.#silentChecks + 1 : 0;
    if (this.#silentChecks === CHECKS_PER_SILENCE / 2) {
      if (this.#takesCalls) void this.#probe();
      // A member that takes no new calls may serve the old ones for long, and confirms settings.
      else if (!this.#session.destroyed) this.#session.settings({});
    }
    if (this.#silentChecks < CHECKS_PER_SILENCE) return;
    this.cut(new EtcdError(Code.Unavailable, `${this.url.origin} was silent for ${silenceMs} ms`));
  }
}
