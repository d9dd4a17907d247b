/** The least that a Raft core needs around it: a disk, and a state machine that lists its entries. */
import { Raft, type RaftOptions, type Retention } from "../../src/raft/raft.ts";
import type { Checkpoint, LogWrite, MemberId, StoredLog } from "../../src/raft/types.ts";
import type { RaftChecker } from "./checker.ts";
import { afterTrim, afterWrite, emptyLog } from "./disk.ts";

export interface State {
  readonly at: Checkpoint;
  readonly values: readonly string[];
}

export class Host {
  readonly id: MemberId;
  raft!: Raft;
  up = false;
  disk: StoredLog;
  write: LogWrite | undefined;
  state: State;
  savedState: State;
  /** The answer to each read, by ID. */
  readonly reads = new Map<bigint, number>();

  private staged: State | undefined;
  private readonly options: RaftOptions;
  private readonly checker: RaftChecker;

  constructor(options: RaftOptions, base: Checkpoint, checker: RaftChecker) {
    this.id = options.id;
    this.options = options;
    this.checker = checker;
    this.disk = emptyLog(base);
    this.state = this.savedState = { at: base, values: [] };
    this.start();
  }

  start(): void {
    this.state = this.savedState;
    this.raft = new Raft(this.options, this.disk, this.state.at);
    this.checker.watch(this.raft, this.disk);
    this.up = true;
  }

  /** `landed` is the part of the write in flight that reached the disk. */
  crash(landed?: LogWrite): void {
    if (landed) this.disk = afterWrite(this.disk, landed);
    this.up = false;
    this.write = this.staged = undefined;
  }

  beginWrite(): LogWrite | undefined {
    const write = this.raft.takeWrite();
    if (write?.restartAt && this.staged) {
      this.state = this.savedState = this.staged;
      this.staged = undefined;
    }
    this.write ??= write;
    return write;
  }

  finishWrite(): void {
    if (!this.write) throw new Error("no write is in flight");
    this.disk = afterWrite(this.disk, this.write);
    this.write = undefined;
    this.raft.writeFinished();
  }

  apply(): void {
    for (const { id, index } of this.raft.takeReads()) this.reads.set(id, index);
    const entries = this.raft.takeCommitted();
    const last = entries.at(-1);
    if (!last) return;
    const values = entries.map(({ data }) => data.toString()).filter((value) => value !== "");
    this.state = {
      at: this.raft.checkpointAt(last.index),
      values: [...this.state.values, ...values],
    };
  }

  /** Saves the state, and trims the log behind it. */
  compact(keep: Retention = { marginBytes: 0, laggardBytes: 0 }): void {
    this.savedState = this.state;
    this.disk = afterTrim(this.disk, this.raft.trim(this.state.at.index, keep));
  }

  offerSnapshot(from: MemberId, term: number, state: State): boolean {
    const taken = this.raft.offerSnapshot(from, term, state.at);
    if (taken) this.staged = state;
    return taken;
  }
}
