import type { Conversation, Responses, StreamHandler } from "../../api/service.ts";
import { sizeOfAll } from "../../base/bytes.ts";
import type { Code } from "../../wire/errors.ts";
import { CallView, OpenCall, noRequest } from "./open-call.ts";

/** A stream is backed up while this much waits for its client. */
const MAX_UNSENT_BYTES = 512 * 1024;
/** What a waiting message costs beyond its bytes, so that tiny ones are bounded too. */
const MESSAGE_OVERHEAD_BYTES = 128;

/** Many responses. While its client leaves them unread, the handler is given no more requests. */
export class StreamCall extends OpenCall<StreamHandler> implements Responses {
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
