// One open stream between two members. It is the same at the end that dialled and at the other.
import { PeerError } from "../../member/peer-network.ts";
import { crash } from "../crash.ts";
import { batchBytes, decodeFrames, encodeFrames } from "./protocol.ts";

/** A gRPC stream that has its connection to itself. */
export interface Pipe {
  /** Sends the parts as one message. */
  write(parts: readonly Buffer[], onSent: () => void): void;
  /** Closes the connection at once, whatever is unsent. */
  cut(): void;
}

export interface LinkListener {
  /** A thrown `PeerError` closes the link. */
  onFrame(frame: Buffer): void;
  onClose(reason: string): void;
}

export class Link {
  listener: LinkListener = { onFrame: () => {}, onClose: () => {} };
  readonly #pipe: Pipe;
  readonly #maxUnsentBytes: number;
  #unsent: Buffer[] = [];
  #unsentBytes = 0;
  #writing = false;
  #closed = false;

  constructor(pipe: Pipe, maxUnsentBytes: number) {
    this.#pipe = pipe;
    this.#maxUnsentBytes = maxUnsentBytes;
  }

  send(frame: Buffer): void {
    if (this.#closed || this.#unsentBytes > this.#maxUnsentBytes) return;
    // Encoded messages that are joined read as one, with all their frames.
    const part = encodeFrames([frame]);
    this.#unsent.push(part);
    this.#unsentBytes += part.length;
    if (this.#unsentBytes > this.#maxUnsentBytes) {
      // Later, because the member does not expect to hear of it in the middle of a send.
      process.nextTick(() => this.close("the peer fell too far behind"));
    } else if (!this.#writing) {
      this.#writing = true;
      process.nextTick(this.#flush);
    }
  }

  receive(message: Buffer): void {
    try {
      for (const frame of decodeFrames(message)) if (!this.#closed) this.listener.onFrame(frame);
    } catch (error) {
      if (error instanceof PeerError) this.close(error.message);
      else crash(error);
    }
  }

  close(reason: string): void {
    if (this.#closed) return;
    this.#closed = true;
    this.#unsent = [];
    this.#pipe.cut();
    this.listener.onClose(reason);
  }

  // A grpc-js client writes one message at a time, so the frames that wait share the next one.
  readonly #flush = (): void => {
    let count = 0;
    let bytes = 0;
    for (const part of this.#unsent) {
      count++;
      bytes += part.length;
      if (bytes >= batchBytes) break;
    }
    this.#writing = count > 0 && this.#unsentBytes <= this.#maxUnsentBytes;
    if (!this.#writing) return;
    this.#unsentBytes -= bytes;
    this.#pipe.write(this.#unsent.splice(0, count), this.#flush);
  };
}
