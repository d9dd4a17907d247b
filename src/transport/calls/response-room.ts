// A response is built whole, and held until its client has read it. Large ones share one limit.
import { KiB, MiB } from "../../base/bytes.ts";

const ROOM_BYTES = 1024 * MiB;
/** A smaller response needs no share, so that a flood of large ones shuts no other client out. */
export const LARGE_BYTES: number = 64 * KiB;

export class ResponseRoom {
  #takenBytes = 0;

  /** One response alone always fits. */
  take(bytes: number): boolean {
    const fits = this.#takenBytes === 0 || this.#takenBytes + bytes <= ROOM_BYTES;
    if (fits) this.#takenBytes += bytes;
    return fits;
  }

  giveBack(bytes: number): void {
    this.#takenBytes -= bytes;
  }
}
