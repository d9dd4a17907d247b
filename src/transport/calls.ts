// Runs one handler for one call, and keeps the promises that api/service.ts makes to handlers.
import type {
  Call,
  Conversation,
  Handler,
  Responses,
  StreamHandler,
  UnaryHandler,
} from "../api/service.ts";
import { sizeOfAll } from "../base/bytes.ts";
import { LONGEST_TIMER_MS } from "../base/clock.ts";
import { Code, EtcdError } from "../wire/errors.ts";
import { crash } from "./crash.ts";
import type { MethodTraffic } from "./metrics/traffic.ts";
import { LARGE_BYTES, ResponseRoom } from "./response-room.ts";

/** One call's messages. This is the shape of a grpc-js call; the JSON gateway imitates it. */
export interface Wire {
  start(listener: WireListener): void;
  header(name: string): string | undefined;
  /** Asks for one more message, or the end of them. */
  startRead(): void;
  /** `onSent` waits while the client does not read, and never runs once it has gone. */
  sendMessage(message: Buffer, onSent: () => void): void;
  /** Like `sendMessage` of the parts joined. */
  sendParts?(parts: readonly Buffer[], onSent: () => void): void;
  sendStatus(status: Status): void;
  /** Sends the message and ends the call with OK. */
  sendOnlyMessage(message: Buffer): void;
}

export interface WireListener {
  onReceiveMetadata(): void;
  onReceiveMessage(message: Buffer): void;
  onReceiveHalfClose(): void;
  /** The call is over. This follows a status too. */
  onCancel(): void;
  /** Ends the call behind its handler's back, so the handler sees it as cancelled. */
  abort(error: EtcdError): void;
}

export interface Status {
  readonly code: number;
  readonly details: string;
}

/** The connection that a call came over. */
export interface ClientConnection {
  readonly commonName: string | undefined;
  /** The client has probably reset one of its streams. */
  onReset(): void;
}

export interface Endpoint {
  readonly handler: Handler;
  readonly requestStream: boolean;
  readonly traffic?: MethodTraffic;
}

/** A stream is backed up while this much waits for its client. */
const MAX_UNSENT_BYTES = 512 * 1024;
/** What a waiting message costs beyond its bytes, so that tiny ones are bounded too. */
const MESSAGE_OVERHEAD_BYTES = 128;

const ok: Status = { code: Code.OK, details: "" };
const statusOf = ({ code, message }: EtcdError): Status => ({ code, details: message });
const ignore = (): void => {};
const noRequest = (): EtcdError => new EtcdError(Code.Internal, "grpc: no request was sent");

const deadlineExceeded = (): EtcdError =>
  new EtcdError(Code.DeadlineExceeded, "context deadline exceeded");

const MS_PER_UNIT: Record<string, number> = { H: 3.6e6, M: 6e4, S: 1e3, m: 1, u: 1e-3, n: 1e-6 };

/** The calls that are in progress on one server. */
export class Calls {
  readonly room = new ResponseRoom();
  // Not a Set: its discarded tables would keep finished calls alive into the old generation.
  readonly #open: OpenCall[] = [];
  #onIdle = ignore;
  #refusal: EtcdError | undefined;

  serve(endpoint: Endpoint, wire: Wire, connection: ClientConnection): void {
    if (this.#refusal !== undefined) return wire.sendStatus(statusOf(this.#refusal));
    const { handler } = endpoint;
    wire.start(
      handler.kind === "unary"
        ? new UnaryCall(this, endpoint, wire, connection, handler)
        : new StreamCall(this, endpoint, wire, connection, handler),
    );
  }

  add(call: OpenCall): void {
    call.slot = this.#open.push(call) - 1;
  }

  remove(call: OpenCall): void {
    const last = this.#open.pop();
    if (last !== undefined && last !== call) this.#open[(last.slot = call.slot)] = last;
    if (this.#open.length === 0) this.#onIdle();
  }

  /** Fails streams now, and the unary calls that have not finished in `graceMs`. */
  async close(error: EtcdError, graceMs: number): Promise<void> {
    this.#refusal = error;
    const abort = (calls: OpenCall[]): void => calls.forEach((call) => call.abort(error));
    abort(this.#open.filter((call) => call instanceof StreamCall));
    if (this.#open.length === 0) return;
    const timer = setTimeout(() => abort([...this.#open]), graceMs);
    await new Promise<void>((resolve) => (this.#onIdle = resolve));
    clearTimeout(timer);
  }
}

/** What a handler sees of its call. */
class CallView implements Call {
  readonly #call: OpenCall;

  constructor(call: OpenCall) {
    this.#call = call;
  }

  metadata(name: string): string | undefined {
    return this.#call.wire.header(name);
  }

  commonName(): string | undefined {
    return this.#call.connection.commonName;
  }

  onCancel(listener: () => void): void {
    this.#call.addCancelListener(listener);
  }

  reserve(bytes: number): boolean {
    return bytes < LARGE_BYTES || this.#call.reserve(bytes);
  }
}

abstract class OpenCall<Kind extends Handler = Handler> implements WireListener {
  readonly wire: Wire;
  readonly connection: ClientConnection;
  /** Its place among the open calls. */
  slot = 0;
  protected readonly endpoint: Endpoint;
  protected readonly handler: Kind;
  protected state: "open" | "ended" | "cancelled" = "open";
  readonly #calls: Calls;
  #cancelListeners: (() => void)[] | undefined;
  #startedAt = 0;
  #reservedBytes = 0;
  #deadline: NodeJS.Timeout | undefined;

  constructor(
    calls: Calls,
    endpoint: Endpoint,
    wire: Wire,
    connection: ClientConnection,
    handler: Kind,
  ) {
    this.#calls = calls;
    this.endpoint = endpoint;
    this.wire = wire;
    this.connection = connection;
    this.handler = handler;
  }

  onReceiveMetadata(): void {
    this.#calls.add(this);
    this.#startedAt = this.endpoint.traffic?.onStart() ?? 0;
    this.begin();
  }

  protected abstract begin(): void;
  abstract onReceiveMessage(message: Buffer): void;
  abstract onReceiveHalfClose(): void;

  /** A read that starts over asks again. A call that is over has nobody to answer. */
  reserve(bytes: number): boolean {
    this.#release();
    if (this.state !== "open" || !this.#calls.room.take(bytes)) return false;
    this.#reservedBytes = bytes;
    return true;
  }

  #release(): void {
    this.#calls.room.giveBack(this.#reservedBytes);
    this.#reservedBytes = 0;
  }

  onCancel(): void {
    this.#release();
    if (this.state !== "open") return;
    this.connection.onReset();
    this.#cancel(Code.Canceled);
  }

  addCancelListener(listener: () => void): void {
    if (this.state === "cancelled") queueMicrotask(listener);
    if (this.state !== "open") return;
    (this.#cancelListeners ??= []).push(listener);
    this.enforceDeadline();
  }

  end(error?: EtcdError): void {
    if (this.state !== "open") return;
    this.wire.sendStatus(error === undefined ? ok : statusOf(error));
    this.leave("ended", error?.code ?? Code.OK);
  }

  abort(error: EtcdError): void {
    if (this.state !== "open") return;
    this.wire.sendStatus(statusOf(error));
    this.connection.onReset();
    this.#cancel(error.code);
  }

  /** Clients keep their own deadlines, so only a call that can be stopped pays for a timer. */
  protected enforceDeadline(): void {
    const [, count, unit = ""] = /^(\d+)(\w)$/.exec(this.wire.header("grpc-timeout") ?? "") ?? [];
    const timeoutMs = Math.ceil(Number(count) * (MS_PER_UNIT[unit] ?? NaN));
    if (timeoutMs <= LONGEST_TIMER_MS) {
      this.#deadline ??= setTimeout(() => this.abort(deadlineExceeded()), timeoutMs);
    }
  }

  protected fail(error: unknown): void {
    if (error instanceof EtcdError) this.end(error);
    else crash(error);
  }

  protected leave(state: "ended" | "cancelled", code: Code): void {
    this.state = state;
    clearTimeout(this.#deadline);
    this.endpoint.traffic?.onEnd(code, this.#startedAt);
    this.#calls.remove(this);
  }

  #cancel(code: Code): void {
    this.leave("cancelled", code);
    for (const listener of this.#cancelListeners ?? []) listener();
  }
}

class UnaryCall extends OpenCall<UnaryHandler> {
  protected begin(): void {
    this.wire.startRead();
  }

  onReceiveMessage(request: Buffer): void {
    if (this.state !== "open") return;
    this.endpoint.traffic?.onRequest(request);
    try {
      const answer = this.handler.answer(request, new CallView(this));
      if (answer instanceof Promise) {
        answer.then(
          (response) => this.#reply(response),
          (error) => this.fail(error),
        );
      } else {
        this.#reply(answer);
      }
    } catch (error) {
      this.fail(error);
    }
  }

  onReceiveHalfClose(): void {
    this.end(noRequest());
  }

  #reply(response: Buffer): void {
    if (this.state !== "open") return;
    this.endpoint.traffic?.onResponse(response.length);
    this.wire.sendOnlyMessage(response);
    this.leave("ended", Code.OK);
  }
}

class StreamCall extends OpenCall<StreamHandler> implements Responses {
  #conversation: Conversation | undefined;
  #unsentBytes = 0;
  #backedUp = false;
  #wantsRequest = true;
  #inReadLoop = false;
  /** What arrived for a read that was asked for before the responses backed up. */
  #held: (() => void) | undefined;

  protected begin(): void {
    this.enforceDeadline();
    this.#run(() => (this.#conversation = this.handler.open(this, new CallView(this))));
    this.#read();
  }

  onReceiveMessage(request: Buffer): void {
    this.endpoint.traffic?.onRequest(request);
    this.#deliver(() => {
      this.#conversation?.onRequest(request);
      if (this.endpoint.requestStream) this.#wantsRequest = true;
      else if (this.state === "open") this.#conversation?.onRequestsEnd();
    });
  }

  onReceiveHalfClose(): void {
    if (this.endpoint.requestStream) this.#deliver(() => this.#conversation?.onRequestsEnd());
    else this.end(noRequest());
  }

  send(message: Buffer): boolean {
    if (this.state !== "open") return false;
    this.wire.sendMessage(message, this.#countUnsent(message.length));
    return !this.#backedUp;
  }

  sendParts(parts: readonly Buffer[]): boolean {
    if (this.state !== "open") return false;
    if (this.wire.sendParts === undefined) return this.send(Buffer.concat(parts));
    this.wire.sendParts(parts, this.#countUnsent(sizeOfAll(parts)));
    return !this.#backedUp;
  }

  /** Returns what to call once the message is sent. */
  #countUnsent(bytes: number): () => void {
    this.endpoint.traffic?.onResponse(bytes);
    const cost = bytes + MESSAGE_OVERHEAD_BYTES;
    this.#unsentBytes += cost;
    if (this.#unsentBytes >= MAX_UNSENT_BYTES) this.#backedUp = true;
    return () => this.#onSent(cost);
  }

  protected override leave(state: "ended" | "cancelled", code: Code): void {
    super.leave(state, code);
    // A client that has not finished sending resets a stream that the server ends.
    if (state === "ended" && this.endpoint.requestStream) this.connection.onReset();
    // Later, because the conversation may be the one that is ending the call.
    process.nextTick(() => this.#conversation?.onClose());
  }

  #onSent(cost: number): void {
    this.#unsentBytes -= cost;
    if (!this.#backedUp || this.#unsentBytes > MAX_UNSENT_BYTES / 2) return;
    this.#backedUp = false;
    // A waiting request goes first, or a busy stream would never hear that a watch is cancelled.
    const held = this.#held;
    this.#held = undefined;
    if (held !== undefined) this.#deliver(held);
    else this.#read();
    if (!this.#backedUp) this.#run(() => this.#conversation?.onDrain());
  }

  #deliver(step: () => void): void {
    if (this.#backedUp) {
      this.#held = step;
    } else {
      this.#run(step);
      this.#read();
    }
  }

  // A wire answers at once when it holds requests. Thousands of them would overflow a recursion.
  #read(): void {
    if (this.#inReadLoop) return;
    this.#inReadLoop = true;
    while (this.#wantsRequest && this.state === "open") {
      this.#wantsRequest = false;
      this.wire.startRead();
    }
    this.#inReadLoop = false;
  }

  #run(step: () => void): void {
    try {
      if (this.state === "open") step();
    } catch (error) {
      this.fail(error);
    }
  }
}
