// The rules that hold after every step. Raft's own are in test/raft/checker.ts.
import { OperatorError } from "../../src/base/operator-error.ts";
import type { Member } from "../../src/member/member.ts";
import type { Raft } from "../../src/raft/raft.ts";
import type { StoredLog } from "../../src/raft/types.ts";
import { Violation } from "../history/history.ts";
import { RaftChecker } from "../raft/checker.ts";
import type { Cluster } from "./cluster.ts";
import type { Machine, Run } from "./machine.ts";

export interface Excuse {
  readonly reason: string;
  readonly isFinal: boolean;
}

export class Checks {
  readonly raft = new RaftChecker();
  /** A fault has changed one member's state in memory, and snapshots may have spread that. */
  mayDiverge = false;
  private readonly states = new Map<number, { digest: number; revision: number }>();

  constructor(private readonly cluster: Cluster) {}

  watch(machine: Machine, run: Run, { replica }: Member): void {
    const { applier, raft } = replica;
    if (machine.logFate !== "wiped") this.raft.watch(raft, storedLogOf(raft));
    let checkedIndex = applier.applied.index;
    let checkedState: unknown;
    run.process.afterStep = () => {
      const { state, applied, isBetweenEntries } = applier;
      if (applied.index < checkedIndex) throw new Violation("the applied index fell", machine.name);
      if (!state || (applied.index === checkedIndex && state === checkedState)) return;
      if (!isBetweenEntries) return this.cluster.mark("an entry was applied in slices");
      [checkedIndex, checkedState] = [applied.index, state];
      if (machine.logFate === "wiped" && applied.index > 0) {
        throw new Violation("a wiped member took part", machine.name);
      }
      const own = { digest: state.backend.digest, revision: state.store.revision };
      const first = this.states.get(applied.index) ?? own;
      this.states.set(applied.index, first);
      if (this.mayDiverge || (first.digest === own.digest && first.revision === own.revision))
        return;
      throw new Violation("states differ at one applied index", applied.index, first, own);
    };
  }

  /** Self-repair must not hide a bug. */
  onLog(machine: Machine, facts: Record<string, unknown>, message: string): void {
    if (message.includes("the state is damaged") && !machine.home.isTainted && !this.mayDiverge) {
      throw new Violation("a member damaged its own state", machine.name, facts);
    }
  }

  /** Undefined unless the faults so far give the member a right to stop with this error. */
  excuseFor(machine: Machine, error: unknown): Excuse | undefined {
    const text = error instanceof Error ? error.message : "";
    const excuse = (reason: string, isFinal: boolean) => ({ reason, isFinal });
    if (text.includes("on the fake disk") && !text.includes("ENOENT") && !text.includes("EBADF")) {
      return excuse("a disk failed", false);
    }
    if (!(error instanceof OperatorError)) return undefined;
    if (text.includes("cannot join")) return excuse("it could not join yet", false);
    if (text.includes("was removed") && this.cluster.roster.removed.includes(machine.id!)) {
      return excuse("it was removed", true);
    }
    if (text.includes("the Raft log is damaged") && machine.logFate === "rotten") {
      return excuse("its log is damaged", true);
    }
    if (text.includes("another data folder") && machine.logFate === "wiped") {
      return excuse("it was wiped", true);
    }
    if (text.includes("no other member") && machine.home.isTainted) {
      return excuse("it is damaged and alone", true);
    }
    return undefined;
  }
}

/** What a member has just read from its disk. It has written nothing yet. */
function storedLogOf(raft: Raft): StoredLog {
  const { log, writer } = raft.inspect();
  const { base, replacedBase, commitIndex } = log;
  const entries = replacedBase ? [] : log.between(base.index, log.durableIndex);
  return { ballot: writer.durableBallot, base: replacedBase ?? base, entries, commitIndex };
}
