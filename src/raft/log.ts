/**
 * The retained log, all in memory, and the marks that move along it:
 *
 *     base      delivered      commit                  last
 *      |------------|------------|----------------------|
 *                        |----------------|
 *                     durable          written
 *
 * Commit and durable advance independently: a majority may hold an entry before this disk does.
 * An entry is delivered to the state machine once it is behind both.
 */
import { invariant } from "../base/invariant.ts";
import type { Checkpoint, Configuration, Entry, EntryId, StoredLog } from "./types.ts";

/** Roughly what an entry costs in memory beyond its data, so that tiny ones are bounded too. */
export const ENTRY_OVERHEAD_BYTES = 200;

export function entryBytes({ data, configuration }: Pick<Entry, "data" | "configuration">): number {
  return ENTRY_OVERHEAD_BYTES + data.length + (configuration?.context.length ?? 0);
}

export class Log {
  base: Checkpoint;
  commitIndex: number;
  deliveredIndex: number;
  /** The disk has been given the entries up to here... */
  writtenIndex: number;
  /** ...and has synced those up to here. */
  durableIndex: number;
  /** Set from a restart until that is durable: the base that the disk still has. */
  replacedBase: Checkpoint | undefined;

  private entries: Entry[] = [];
  /** Running totals of bytes, for the base and then each entry. */
  private totals = [0];
  /** The entries that change the configuration. */
  private changes: Checkpoint[] = [];

  constructor(stored: StoredLog, applied: Checkpoint) {
    invariant(applied.index >= stored.base.index, "the log continues from the applied index");
    this.base = stored.base;
    for (const entry of stored.entries) this.append(entry);
    this.writtenIndex = this.durableIndex = this.lastIndex;
    this.commitIndex = this.deliveredIndex = this.base.index;
    if (this.holds(applied)) {
      this.deliveredIndex = applied.index;
      this.commitTo(Math.max(applied.index, Math.min(stored.commitIndex, this.lastIndex)));
    } else {
      this.restartAt(applied);
    }
  }

  get lastIndex(): number {
    return this.base.index + this.entries.length;
  }

  get last(): EntryId {
    return this.idAt(this.lastIndex);
  }

  /** The latest one appended, committed or not. Truncation thus undoes a change by itself. */
  get configuration(): Configuration {
    return (this.changes.at(-1) ?? this.base).configuration;
  }

  get previousConfiguration(): Configuration {
    return (this.changes.at(-2) ?? this.base).configuration;
  }

  /** That of the latest change, or 0 if the log holds none. */
  get changeIndex(): number {
    return this.changes.at(-1)?.index ?? 0;
  }

  get changePending(): boolean {
    return this.changeIndex > this.commitIndex;
  }

  get restarting(): boolean {
    return this.replacedBase !== undefined;
  }

  termAt(index: number): number | undefined {
    if (index <= this.base.index) return index === this.base.index ? this.base.term : undefined;
    return this.entries[index - this.base.index - 1]?.term;
  }

  idAt(index: number): EntryId {
    const term = this.termAt(index);
    invariant(term !== undefined, "the log holds the index");
    return { index, term };
  }

  holds({ index, term }: EntryId): boolean {
    return this.termAt(index) === term;
  }

  checkpointAt(index: number): Checkpoint {
    const { configuration } = this.changes.findLast((change) => change.index <= index) ?? this.base;
    return { ...this.idAt(index), configuration };
  }

  /** The entries after one index, up to and including another. */
  between(after: number, through: number): Entry[] {
    invariant(after >= this.base.index, "the entries are not trimmed");
    return this.entries.slice(after - this.base.index, through - this.base.index);
  }

  bytesBetween(after: number, through: number): number {
    const start = this.totals[after - this.base.index];
    const end = this.totals[through - this.base.index];
    invariant(start !== undefined && end !== undefined, "the log holds both ends");
    return end - start;
  }

  /** The last index that passes a test which, once failed, fails for all later ones too. */
  lastWhere(passes: (index: number) => boolean): number | undefined {
    let low = this.base.index;
    let high = this.lastIndex;
    if (!passes(low)) return undefined;
    while (low < high) {
      const middle = Math.ceil((low + high) / 2);
      if (passes(middle)) low = middle;
      else high = middle - 1;
    }
    return low;
  }

  /** The last index at which this log could agree with one that holds `other`. */
  lastPossibleMatch(other: EntryId): number | undefined {
    return this.lastWhere((index) => index <= other.index && this.idAt(index).term <= other.term);
  }

  append(entry: Entry): void {
    const { index, term, configuration } = entry;
    invariant(index === this.lastIndex + 1, "entries are consecutive");
    this.entries.push(entry);
    this.totals.push((this.totals.at(-1) ?? 0) + entryBytes(entry));
    if (configuration) this.changes.push({ index, term, configuration });
  }

  truncateAfter(index: number): void {
    invariant(index >= this.commitIndex, "truncation spares committed entries");
    this.entries.length = index - this.base.index;
    this.totals.length = this.entries.length + 1;
    this.changes = this.changes.filter((change) => change.index <= index);
    // A write in flight may hold entries that were just dropped. When it finishes, it must not
    // vouch for those that took their place, even if they look the same: A, then B, then A again.
    this.writtenIndex = Math.min(this.writtenIndex, index);
    this.durableIndex = Math.min(this.durableIndex, index);
  }

  commitTo(index: number): void {
    invariant(index <= this.lastIndex, "only entries in the log commit");
    this.commitIndex = Math.max(this.commitIndex, index);
  }

  deliver(): Entry[] {
    const through = Math.min(this.commitIndex, this.durableIndex);
    if (through <= this.deliveredIndex) return [];
    const entries = this.between(this.deliveredIndex, through);
    this.deliveredIndex = through;
    return entries;
  }

  /** Drops every entry, in favour of a state that stands at `checkpoint`. */
  restartAt(checkpoint: Checkpoint): void {
    invariant(checkpoint.index >= this.commitIndex, "a restart keeps all that is committed");
    this.truncateAfter(this.commitIndex);
    this.replacedBase = this.base;
    this.base = checkpoint;
    this.entries = [];
    this.totals = [0];
    this.changes = [];
    this.commitIndex = this.deliveredIndex = checkpoint.index;
  }

  trimThrough(index: number): void {
    invariant(index <= this.deliveredIndex, "only delivered entries are trimmed");
    const count = index - this.base.index;
    if (count <= 0) return;
    this.base = this.checkpointAt(index);
    this.entries.splice(0, count);
    this.totals.splice(0, count);
    this.changes = this.changes.filter((change) => change.index > index);
  }
}
