import { MiB } from "../base/bytes.ts";
import type { Pair } from "./database.ts";
import { isPlace } from "./places.ts";
import type { Place, ValueFiles } from "./value-files.ts";

export type Located = readonly [key: Buffer, where: Buffer | Place];

/** The most that one step reads, unless a single value is longer. */
const STEP_BYTES = MiB;

/** Reads many values from the files, in steps. Each step's values are overwritten by a later one. */
export class ValueReader {
  readonly #files: ValueFiles;
  /** The disk fills one while the caller works on the other. */
  readonly #rooms = [0, 1].map(() => Buffer.allocUnsafeSlow(STEP_BYTES));

  constructor(files: ValueFiles) {
    this.#files = files;
  }

  async *read(records: readonly Located[]): AsyncIterable<readonly Pair[]> {
    let previous: Promise<Pair[]> | undefined;
    for (const [index, step] of inSteps(records).entries()) {
      const current = this.#readStep(step, this.#rooms[index % 2]!);
      current.catch(() => {}); // The caller may leave before it is awaited.
      if (previous !== undefined) yield await previous;
      previous = current;
    }
    if (previous !== undefined) yield await previous;
  }

  /** Values that were written together lie together, so one read often serves them all. */
  async #readStep(records: readonly Located[], usualRoom: Buffer): Promise<Pair[]> {
    const places = records.map(([, where]) => where).filter(isPlace);
    for (const place of places) this.#files.check(place);
    places.sort((a, b) => a.file - b.file || a.offset - b.offset);
    const size = places.reduce((sum, { length }) => sum + length, 0);
    const room = size <= usualRoom.length ? usualRoom : Buffer.allocUnsafe(size);
    const values = new Map<Place, Buffer>();
    let [start, end] = [0, 0];
    for (const [index, place] of places.entries()) {
      values.set(place, room.subarray(end, (end += place.length)));
      const [{ file, offset, length }, next] = [place, places[index + 1]];
      if (next?.file === file && next.offset === offset + length) continue;
      const run = { file, offset: offset + length - (end - start), length: end - start };
      await this.#files.read(run, room.subarray(start, end));
      start = end;
    }
    return records.map(([key, where]) => [key, isPlace(where) ? values.get(where)! : where]);
  }
}

function inSteps(records: readonly Located[]): Located[][] {
  const steps: Located[][] = [];
  let bytes = Infinity;
  for (const record of records) {
    const { length } = record[1];
    if ((bytes += length) > STEP_BYTES) {
      steps.push([]);
      bytes = length;
    }
    steps.at(-1)!.push(record);
  }
  return steps;
}
