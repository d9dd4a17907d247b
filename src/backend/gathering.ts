import { MiB } from "../base/bytes.ts";
import { borrowBuffer, returnBuffer } from "../base/large-buffers.ts";

const CHUNK_BYTES = MiB;

/** Copies of many values, end to end, for one write. */
export class Gathering {
  length = 0;
  readonly #chunks: Buffer[] = [];

  add(value: Buffer): void {
    for (let done = 0; done < value.length;) {
      const position = this.length % CHUNK_BYTES;
      if (position === 0) this.#chunks.push(borrowBuffer(CHUNK_BYTES));
      const copied = value.copy(this.#chunks.at(-1)!, position, done);
      done += copied;
      this.length += copied;
    }
  }

  /** Its last use. The chunks are lent until `write` resolves. */
  async spend<Result>(write: (chunks: Buffer[]) => Promise<Result>): Promise<Result> {
    const result = await write(
      this.#chunks.map((chunk, index) => chunk.subarray(0, this.length - index * CHUNK_BYTES)),
    );
    for (const chunk of this.#chunks) returnBuffer(chunk);
    return result;
  }
}
