import { invariant } from "../base/invariant.ts";
import type { Checkpoint, EntryId } from "../raft/types.ts";
import type { Change } from "./record.ts";

/** The place between two segments. The log can start there, once the earlier ones are gone. */
export interface Boundary {
  /** The number of the segment that comes after it. */
  readonly segment: number;
  readonly base: Checkpoint;
  readonly firstRecord: number;
}

/** Follows the records, as they are written or read back, to know where the log can be cut. */
export class Outline {
  private last: EntryId;
  /** Where the log starts, then each entry that changed the configuration. */
  private configurations: [Checkpoint, ...Checkpoint[]];
  private boundaries: Boundary[] = [];

  constructor(
    base: Checkpoint,
    public nextRecord: number,
  ) {
    this.last = base;
    this.configurations = [base];
  }

  add({ restartAt, entries }: Change): void {
    this.nextRecord++;
    if (restartAt) {
      this.last = restartAt;
      this.configurations = [restartAt];
    }
    const first = entries[0];
    if (first && first.index <= this.last.index) this.truncate(first.index);
    for (const { index, term, configuration } of entries) {
      invariant(index === this.last.index + 1, "the log has no gaps");
      this.last = { index, term };
      if (configuration) this.configurations.push({ index, term, configuration });
    }
  }

  /** Notes that the next record is the first of `segment`. */
  enter(segment: number): void {
    const { configuration } = this.configurations.at(-1)!;
    const base = { index: this.last.index, term: this.last.term, configuration };
    this.boundaries.push({ segment, base, firstRecord: this.nextRecord });
  }

  /** Gives up all before the last boundary that spares the entries after `index`, if there is one. */
  cut(index: number): Boundary | undefined {
    const position = this.boundaries.findLastIndex(({ base }) => base.index <= index);
    return this.boundaries.splice(0, position + 1).at(-1);
  }

  private truncate(from: number): void {
    invariant(from > this.configurations[0].index, "truncation spares the log's base");
    while (this.configurations.at(-1)!.index >= from) this.configurations.pop();
    // A boundary that rests on a replaced entry is no place to start from.
    this.boundaries = this.boundaries.filter(({ base }) => base.index < from);
    this.last = { index: from - 1, term: NaN }; // The entry that replaces `from` comes next.
  }
}
