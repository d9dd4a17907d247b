// One gRPC connection to one member. It carries bytes, tries nothing twice, and notices silence.
import { once } from "node:events";
import { isIP } from "node:net";
import type { Socket } from "node:net";
import { connect as connectTls } from "node:tls";
import type { ConnectionOptions } from "node:tls";
import { Channel, Metadata, connectivityState } from "@grpc/grpc-js";
import type { StatusObject } from "@grpc/grpc-js";
import { MiB } from "../base/bytes.ts";
import { PLAIN_CHANNEL, SocketCredentials, dialFailure } from "../base/dialling.ts";
import { Code, EtcdError, isEtcdError } from "../wire/errors.ts";
import { NO_BYTES } from "../wire/protobuf.ts";
import { CompactedError, UnavailableError } from "./errors.ts";

export interface LinkOptions {
  readonly tls: ConnectionOptions | undefined;
  readonly silenceMs: number;
}

export interface CallHeaders {
  readonly token: string | undefined;
  /** A member that is cut off from its cluster should fail the call, and not sit on it. */
  readonly needsLeader: boolean;
}

/** It is never called from inside a method of the link or the stream. */
export interface Listener {
  onMessage(message: Buffer): void;
  onEnd(error: EtcdError | undefined): void;
}

/** Any answer shows life, Unimplemented too. etcd hangs up on HTTP/2 pings that come this often. */
const PROBE_PATH = "/grpc.health.v1.Health/Check";
/** Silence is counted in checks, so that a stall of this process is not taken for the member's. */
const CHECKS_PER_SILENCE = 4;
const ANONYMOUS: CallHeaders = { token: undefined, needsLeader: false };

export class Link {
  readonly url: URL;
  /** Settles when the member has first answered, or cannot be reached. */
  readonly ready: Promise<void>;

  readonly #channel: Channel;
  readonly #sockets = new Set<Socket>();
  readonly #streams = new Set<Stream>();
  readonly #watchdog: NodeJS.Timeout;
  readonly #onClosed: () => void;
  #state: "open" | "retired" | "closed" = "open";
  #bytesRead = 0;
  #silentChecks = 0;

  constructor(url: URL, { tls, silenceMs }: LinkOptions, onClosed: () => void) {
    this.url = url;
    this.#onClosed = onClosed;
    const isSecure = url.protocol === "https:";
    const credentials = new SocketCredentials(isSecure, async (socket) => {
      this.#adopt(socket);
      return isSecure ? secure(socket, url, tls) : socket;
    });
    const port = url.port || (isSecure ? 443 : 80);
    this.#channel = new Channel(`dns:${url.hostname}:${port}`, credentials, {
      ...PLAIN_CHANNEL,
      "grpc.max_receive_message_length": -1,
      "grpc-node.flow_control_window": 2 * MiB,
    });
    const check = (): void => this.#checkForLife(silenceMs);
    this.#watchdog = setInterval(check, silenceMs / CHECKS_PER_SILENCE).unref();
    this.ready = this.#probe().then((error) => {
      if (this.isReady) return;
      this.cut(new UnavailableError("the connection failed"));
      const cause = error instanceof Error ? dialFailure(error.message) : "it hung up";
      throw new UnavailableError(`cannot reach ${url.origin}: ${cause}`);
    });
  }

  get isReady(): boolean {
    return (
      this.#state === "open" &&
      this.#channel.getConnectivityState(false) === connectivityState.READY
    );
  }

  open(path: string, { token, needsLeader }: CallHeaders, listener: Listener): Stream {
    if (this.#state === "closed") throw new UnavailableError("the connection is closed");
    const metadata = new Metadata();
    if (token !== undefined) metadata.set("token", token);
    if (needsLeader) metadata.set("hasleader", "true");
    const call = this.#channel.createCall(path, Infinity, null, null, null);
    const stream = new Stream(call, metadata, listener, () => {
      this.#streams.delete(stream);
      if (this.#state === "retired") this.retire();
    });
    this.#streams.add(stream);
    return stream;
  }

  /** Sends one message for one answer. `onOpen` gets the stream, in order to cancel it. */
  call(
    path: string,
    headers: CallHeaders,
    request: Buffer,
    onOpen?: (stream: Stream) => void,
  ): Promise<Buffer> {
    return new Promise((resolve, reject) => {
      let response: Buffer | undefined;
      const stream = this.open(path, headers, {
        onMessage(message) {
          response = message;
          stream.read();
        },
        onEnd(error) {
          if (response !== undefined) resolve(response);
          else reject(error ?? new EtcdError(Code.Internal, "the call ended with no response"));
        },
      });
      stream.write(request);
      stream.end();
      stream.read();
      onOpen?.(stream);
    });
  }

  /** Takes no more calls, and closes after the last one. */
  retire(): void {
    if (this.#state === "closed") return;
    this.#state = "retired";
    if (this.#streams.size === 0) this.#close();
  }

  cut(error: EtcdError): void {
    for (const stream of this.#streams) stream.cancel(error);
    if (this.#state !== "closed") this.#close();
  }

  #close(): void {
    this.#state = "closed";
    clearInterval(this.#watchdog);
    this.#channel.close();
    // The channel would wait for the member, which may be frozen.
    for (const socket of this.#sockets) socket.destroy();
    this.#onClosed();
  }

  #adopt(socket: Socket): void {
    this.#sockets.add(socket.once("close", () => this.#sockets.delete(socket)));
    if (this.#state === "closed") socket.destroy();
  }

  #probe(): Promise<unknown> {
    return this.call(PROBE_PATH, ANONYMOUS, NO_BYTES).catch((error: unknown) => error);
  }

  #checkForLife(silenceMs: number): void {
    const bytesRead = [...this.#sockets].reduce((sum, socket) => sum + socket.bytesRead, 0);
    const isSilent = bytesRead === this.#bytesRead && this.#streams.size > 0;
    this.#bytesRead = bytesRead;
    this.#silentChecks = isSilent ? this.#silentChecks + 1 : 0;
    if (this.#silentChecks === CHECKS_PER_SILENCE / 2) void this.#probe();
    if (this.#silentChecks < CHECKS_PER_SILENCE) return;
    this.cut(new EtcdError(Code.Unavailable, `${this.url.origin} was silent for ${silenceMs} ms`));
  }
}

type GrpcCall = ReturnType<Channel["createCall"]>;

/** One call. Messages come one for each `read`. */
export class Stream {
  unsentBytes = 0;

  readonly #call: GrpcCall;
  /** The first is on its way: grpc-js takes one message at a time. */
  readonly #unsent: Buffer[] = [];
  #wantsEnd = false;
  #isOver = false;
  #canceledWith: EtcdError | undefined;

  constructor(call: GrpcCall, metadata: Metadata, listener: Listener, onOver: () => void) {
    this.#call = call;
    call.start(metadata, {
      onReceiveMetadata: () => {},
      onReceiveMessage: (message: Buffer) => {
        if (!this.#isOver) listener.onMessage(message);
      },
      onReceiveStatus: (status) => {
        this.#isOver = true;
        // A member that ends a call first leaves our half of it open.
        if (!this.#wantsEnd) call.cancelWithStatus(Code.Canceled as number, "ended");
        listener.onEnd(this.#canceledWith ?? errorOf(status));
        onOver();
      },
    });
  }

  read(): void {
    if (!this.#isOver) this.#call.startRead();
  }

  write(message: Buffer): void {
    if (this.#isOver) return;
    this.unsentBytes += message.length;
    if (this.#unsent.push(message) === 1) this.#sendNext();
  }

  /** No more will be written. */
  end(): void {
    this.#wantsEnd = true;
    if (this.#unsent.length <= 1 && !this.#isOver) this.#call.halfClose();
  }

  cancel(error = new EtcdError(Code.Canceled, "canceled")): void {
    if (this.#isOver) return;
    this.#isOver = true;
    this.#canceledWith = error;
    this.#call.cancelWithStatus(Code.Canceled as number, error.message);
  }

  #sendNext(): void {
    const message = this.#unsent[0];
    if (message === undefined || this.#isOver) return;
    const callback = (): void => {
      this.#unsent.shift();
      this.unsentBytes -= message.length;
      this.#sendNext();
    };
    this.#call.sendMessageWithContext({ callback }, message);
    if (this.#wantsEnd && this.#unsent.length === 1) this.#call.halfClose();
  }
}

async function secure(socket: Socket, url: URL, tls: LinkOptions["tls"]): Promise<Socket> {
  const host = url.hostname.replace(/^\[(.*)\]$/, "$1");
  const name = isIP(host) === 0 ? { servername: host } : {};
  const secured = connectTls({ host, ...name, ...tls, socket, ALPNProtocols: ["h2"] });
  await once(secured, "secureConnect");
  return secured;
}

function errorOf({ code, details }: StatusObject): EtcdError | undefined {
  if ((code as number) === (Code.OK as number)) return undefined;
  // HTTP/2 promises that a refused stream was not processed. grpc-js shows it only in this text.
  if (details === "Stream refused by server") return new UnavailableError(details);
  const error = new EtcdError(code as number, details);
  return isEtcdError(error, "compacted") ? new CompactedError() : error;
}
