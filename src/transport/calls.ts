// Runs one handler for one call, and keeps the promises that api/service.ts makes to handlers.
import type {
  Call,
  Conversation,
  Handler,
  Responses,
  StreamHandler,
  UnaryHandler,
} from "../api/service.ts";
import { Code, EtcdError } from "../wire/errors.ts";
import { crash } from "./crash.ts";

/** One call's messages. This is the shape of a grpc-js call; the JSON gateway imitates it. */
export interface Wire {
  start(listener: WireListener): void;
  /** Asks for one more message, or the end of them. */
  startRead(): void;
  /** `onSent` waits while the client does not read, and never runs once it has gone. */
  sendMessage(message: Buffer, onSent: () => void): void;
  sendStatus(status: Status): void;
}

export interface WireListener {
  onReceiveMetadata(metadata: Metadata): void;
  onReceiveMessage(message: Buffer): void;
  onReceiveHalfClose(): void;
  /** The call is over. This follows a status too. */
  onCancel(): void;
}

export interface Status {
  readonly code: number;
  readonly details: string;
}

export interface Metadata {
  get(name: string): readonly (string | Buffer)[];
}

/** The connection that a call came over. */
export interface Caller {
  readonly commonName: string | undefined;
  /** The client has probably reset one of its streams. */
  onReset(): void;
}

export interface Endpoint {
  readonly handler: Handler;
  readonly requestStream: boolean;
}

/** A stream is backed up while this much waits for its client. */
const maxUnsentBytes = 512 * 1024;
/** What a waiting message costs beyond its bytes, so that tiny ones are bounded too. */
const messageOverheadBytes = 128;

const ok: Status = { code: Code.OK, details: "" };
const ignore = (): void => {};
const noRequest = (): EtcdError => new EtcdError(Code.Internal, "grpc: no request was sent");

/** The calls that are in progress on one server. */
export class Calls {
  readonly #open = new Set<OpenCall>();
  #onIdle = ignore;

  serve(endpoint: Endpoint, wire: Wire, caller: Caller): void {
    const { handler } = endpoint;
    wire.start(
      handler.kind === "unary"
        ? new UnaryCall(this, endpoint, wire, caller, handler)
        : new StreamCall(this, endpoint, wire, caller, handler),
    );
  }

  add(call: OpenCall): void {
    this.#open.add(call);
  }

  remove(call: OpenCall): void {
    this.#open.delete(call);
    if (this.#open.size === 0) this.#onIdle();
  }

  /** Fails streams now, and the unary calls that have not finished in `graceMs`. */
  async close(error: EtcdError, graceMs: number): Promise<void> {
    for (const call of this.#open) if (call instanceof StreamCall) call.abort(error);
    if (this.#open.size === 0) return;
    const timer = setTimeout(() => this.#open.forEach((call) => call.abort(error)), graceMs);
    await new Promise<void>((resolve) => (this.#onIdle = resolve));
    clearTimeout(timer);
  }
}

abstract class OpenCall<Kind extends Handler = Handler> implements Call, WireListener {
  protected readonly endpoint: Endpoint;
  protected readonly wire: Wire;
  protected readonly caller: Caller;
  protected readonly handler: Kind;
  protected state: "open" | "ended" | "cancelled" = "open";
  readonly #calls: Calls;
  #metadata: Metadata | undefined;
  #cancelListeners: (() => void)[] | undefined;

  constructor(calls: Calls, endpoint: Endpoint, wire: Wire, caller: Caller, handler: Kind) {
    this.#calls = calls;
    this.endpoint = endpoint;
    this.wire = wire;
    this.caller = caller;
    this.handler = handler;
  }

  metadata(name: string): string | undefined {
    return this.#metadata?.get(name)[0]?.toString();
  }

  commonName(): string | undefined {
    return this.caller.commonName;
  }

  onReceiveMetadata(metadata: Metadata): void {
    this.#metadata = metadata;
    this.#calls.add(this);
    this.begin();
  }

  abstract onReceiveMessage(message: Buffer): void;
  abstract onReceiveHalfClose(): void;
  protected abstract begin(): void;

  /** Handlers pass a listener. The wire passes none, to say that the call is over. */
  onCancel(listener?: () => void): void {
    if (listener !== undefined) {
      if (this.state === "cancelled") queueMicrotask(listener);
      else (this.#cancelListeners ??= []).push(listener);
    } else if (this.state === "open") {
      this.caller.onReset();
      this.#cancel();
    }
  }

  end(error?: EtcdError): void {
    if (this.state !== "open") return;
    this.wire.sendStatus(error === undefined ? ok : { code: error.code, details: error.message });
    this.leave("ended");
  }

  /** Ends the call behind its handler's back, so the handler sees it as cancelled. */
  abort(error: EtcdError): void {
    this.wire.sendStatus({ code: error.code, details: error.message });
    this.#cancel();
  }

  protected fail(error: unknown): void {
    if (error instanceof EtcdError) this.end(error);
    else crash(error);
  }

  protected leave(state: "ended" | "cancelled"): void {
    this.state = state;
    this.#calls.remove(this);
  }

  #cancel(): void {
    this.leave("cancelled");
    for (const listener of this.#cancelListeners ?? []) listener();
  }
}

class UnaryCall extends OpenCall<UnaryHandler> {
  protected begin(): void {
    this.wire.startRead();
  }

  onReceiveMessage(request: Buffer): void {
    if (this.state !== "open") return;
    try {
      const answer = this.handler.answer(request, this);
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
    this.wire.sendMessage(response, ignore);
    this.end();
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
    this.#run(() => (this.#conversation = this.handler.open(this, this)));
    this.#read();
  }

  onReceiveMessage(request: Buffer): void {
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
    const cost = message.length + messageOverheadBytes;
    this.#unsentBytes += cost;
    if (this.#unsentBytes >= maxUnsentBytes) this.#backedUp = true;
    this.wire.sendMessage(message, () => this.#onSent(cost));
    return !this.#backedUp;
  }

  protected override leave(state: "ended" | "cancelled"): void {
    super.leave(state);
    // A client that has not finished sending resets a stream that the server ends.
    if (state === "ended" && this.endpoint.requestStream) this.caller.onReset();
    // Later, because the conversation may be the one that is ending the call.
    process.nextTick(() => this.#conversation?.onClose());
  }

  #onSent(cost: number): void {
    this.#unsentBytes -= cost;
    if (!this.#backedUp || this.#unsentBytes > maxUnsentBytes / 2) return;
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
