import { KiB } from "../../base/bytes.ts";
import { etcdError } from "../../wire/errors.ts";

/** A socket's own buffers hold as much, and a small request passes however full the room is. */
const FREE_BYTES = 64 * KiB;

/** The memory that all connections share for requests that have arrived only in part. */
export class Uploads {
  readonly #maxBytes: number;
  readonly #held = new Map<object, number>();
  #heldBytes = 0;

  constructor(maxBytes: number) {
    this.#maxBytes = maxBytes;
  }

  /** Throws if there is no room, unless it is the only upload: that could never pass otherwise. */
  hold(upload: object, bytes: number): void {
    this.release(upload);
    if (bytes <= FREE_BYTES) return;
    if (this.#heldBytes > 0 && this.#heldBytes + bytes > this.#maxBytes) {
      throw etcdError("tooManyRequests");
    }
    this.#held.set(upload, bytes);
    this.#heldBytes += bytes;
  }

  release(upload: object): void {
    this.#heldBytes -= this.#held.get(upload) ?? 0;
    this.#held.delete(upload);
  }
}
