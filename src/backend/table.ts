import { packForNow, unpackCopies } from "../base/packing.ts";
import { ROW } from "./records.ts";
import type { RecordBatch, Slot } from "./records.ts";

/** A small durable map, held whole in memory. Values go through msgpack and are never mutated. */
export class Table<Value> {
  readonly #prefix: string;
  readonly #onChange: (change: Buffer | string) => void;
  readonly #values = new Map<string, Value>();
  readonly #slots = new Map<string, Slot>();
  readonly #unwritten = new Set<string>();

  constructor(name: string, onChange: (change: Buffer | string) => void) {
    this.#prefix = `${String.fromCharCode(ROW)}${name}/`;
    this.#onChange = onChange;
  }

  /** The table and the row that a record's key names. */
  static parseKey(key: Buffer): [table: string, row: string] {
    const slash = key.indexOf("/");
    return [key.toString("utf8", 1, slash), key.toString("utf8", slash + 1)];
  }

  /** In no order that members agree on. */
  get rows(): ReadonlyMap<string, Value> {
    return this.#values;
  }

  get(row: string): Value | undefined {
    return this.#values.get(row);
  }

  set(row: string, value: Value): void {
    this.#values.set(row, value);
    this.#unwritten.add(row);
    this.#onChange(packForNow([this.#prefix, row, value]));
  }

  delete(row: string): void {
    if (!this.#values.delete(row)) return;
    this.#unwritten.add(row);
    this.#onChange(this.#prefix + row);
  }

  /** Takes in a row that was found on disk. */
  adopt(row: string, checksum: number, content: Buffer): void {
    this.#values.set(row, unpackCopies(content) as Value);
    this.#slots.set(row, { checksum });
  }

  writeTo(batch: RecordBatch): void {
    for (const row of this.#unwritten) {
      const slot = this.#slots.get(row) ?? { checksum: 0 };
      const exists = this.#values.has(row);
      const content = exists ? packForNow(this.#values.get(row)) : undefined;
      batch.write(slot, Buffer.from(this.#prefix + row), content);
      if (exists) this.#slots.set(row, slot);
      else this.#slots.delete(row);
    }
    this.#unwritten.clear();
  }
}
