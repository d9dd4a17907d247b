import type { Database, Pair } from "../../src/backend/database.ts";

/** A `Database` in a map, whose batches land whole and at once. */
export class MemoryDatabase implements Database {
  readonly leastSizeBytes = 0;
  readonly records = new Map<string, Buffer>();

  get(key: Buffer) {
    return this.records.get(key.toString("latin1"));
  }

  batch() {
    const changes: [string, Buffer | undefined][] = [];
    return {
      put: (key: Buffer, value: Buffer) =>
        void changes.push([key.toString("latin1"), Buffer.from(value)]),
      delete: (key: Buffer) => void changes.push([key.toString("latin1"), undefined]),
      commit: async () => {
        for (const [key, value] of changes) {
          if (value === undefined) this.records.delete(key);
          else this.records.set(key, value);
        }
      },
    };
  }

  async *scan(): AsyncIterable<readonly Pair[]> {
    const pairs = [...this.records]
      .sort(([a], [b]) => (a < b ? -1 : 1))
      .map(([key, value]): Pair => [Buffer.from(key, "latin1"), value]);
    for (let from = 0; from < pairs.length; from += 8) yield pairs.slice(from, from + 8);
  }

  async reclaim() {}

  async close() {}
}
