import { MiB } from "../base/bytes.ts";

const CHUNK_BYTES = MiB;
const MOST_SPARES = 12;

/** Memory that was touched before costs a fraction of what fresh memory does. */
const spares: Buffer[] = [];

/** Copies of many values, end to end, for one write. */
export class Gathering {
  length = 0;
  readonly #chunks: Buffer[] = [];

  add(value: Buffer): void {
    for (let done = 0; done < value.length;) {
      const position = this.length % CHUNK_BYTES;
      if (position === 0) this.#chunks.push(spares.pop() ?? Buffer.allocUnsafeSlow(CHUNK_BYTES));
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
    spares.push(...this.#chunks.slice(0, MOST_SPARES - spares.length));
    return result;
  }
}
