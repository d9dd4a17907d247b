/**
 * Checks Raft's safety rules across a cluster, after every call on any member.
 *
 *     const checker = new RaftChecker();
 *     checker.watch(raft, stored); // Each time a member starts, before any call on it.
 *
 * It needs nothing else: it intercepts the instance's methods, and follows the disk through
 * `takeWrite` and `writeFinished`. A broken rule throws from the call that broke it.
 */
import { entryBytes } from "../../src/raft/log.ts";
import { isSoleVoter } from "../../src/raft/membership.ts";
import type { Envelope } from "../../src/raft/messages.ts";
import type { Leader, ReadIndex } from "../../src/raft/node.ts";
import type { Raft } from "../../src/raft/raft.ts";
import type {
  Checkpoint,
  Configuration,
  Entry,
  EntryId,
  LogWrite,
  MemberId,
  StoredLog,
} from "../../src/raft/types.ts";
import { afterWrite, termOnDisk } from "./disk.ts";

export class RuleBroken extends Error {}

/** One run of a member, from a start to a crash. */
interface Run {
  readonly raft: Raft;
  disk: StoredLog;
  write: LogWrite | undefined;
  commitIndex: number;
  appliedIndex: number;
  /** The log's last entry at the previous check, and the term that the member then led. */
  last: EntryId | undefined;
  ledTerm: number | undefined;
}

const INPUTS = [
  "tick",
  "step",
  "peerConnected",
  "peerClosed",
  "transferLeadership",
  "snapshotSent",
] as const;

export class RaftChecker {
  /** By index. `committedIn` is the earliest term whose leader committed the entry. */
  readonly committed = new Map<number, Entry & { committedIn: number }>();
  commitIndex = 0;

  private readonly runs = new Map<MemberId, Run>();
  private readonly leaders = new Map<number, MemberId>();
  private readonly votes = new Map<string, MemberId>();
  private readonly entries = new Map<string, { entry: Entry; previousTerm: number | undefined }>();
  private readonly committedChanges: Entry[] = [];
  private readonly everDurable = new Set<string>();
  /** Once any member has applied a write, a client may know of it. */
  private appliedIndex = 0;
  private readonly readFloors = new Map<string, number>();

  watch(raft: Raft, stored: StoredLog): void {
    const { log } = raft.inspect();
    const earlier = this.runs.get(raft.id);
    const run: Run = {
      raft,
      disk: earlier?.disk ?? stored,
      write: undefined,
      commitIndex: 0,
      appliedIndex: log.deliveredIndex,
      last: undefined,
      ledTerm: undefined,
    };
    // A cluster may begin from a restored state.
    if (this.leaders.size === 0) this.commitIndex = Math.max(this.commitIndex, log.commitIndex);
    this.runs.set(raft.id, run);
    this.stored(run, stored, [stored.base, ...stored.entries]);
    this.check(run);

    const after = <Name extends keyof Raft>(name: Name, observe?: Observer<Raft[Name]>): void => {
      const method = (raft[name] as (...args: unknown[]) => unknown).bind(raft);
      const watched = (...args: unknown[]): unknown => {
        const result = method(...args);
        (observe as ((...values: unknown[]) => void) | undefined)?.(result, ...args);
        if (!name.startsWith("take") || name === "takeMessages") this.check(run);
        return result;
      };
      Object.assign(raft, { [name]: watched });
    };
    for (const name of INPUTS) after(name);
    after("propose", (outcome) => outcome === "appended" && this.proposed(run));
    after("read", (_, id) => this.readFloors.set(`${raft.id}/${id}`, this.appliedIndex));
    after("offerSnapshot", (taken, _from, _term, at) => taken && this.installed(run, at));
    after("trim", (base, stateIndex) => this.trimmed(run, base, stateIndex));
    after("writeFinished", () => this.written(run));
    after("takeWrite", (write) => write && this.writing(run, write));
    after("takeMessages", (envelopes) => envelopes.forEach((it) => this.sent(run, it)));
    after("takeCommitted", (entries) => entries.forEach((it) => this.applied(run, it)));
    after("takeReads", (reads) => reads.forEach((it) => this.answered(run, it)));
  }

  /** The last configuration that an entry committed at or before `index` set, if any did. */
  configurationAt(index: number): Entry["configuration"] {
    return this.committedChanges.findLast((change) => change.index <= index)?.configuration;
  }

  private check(run: Run): void {
    const { raft } = run;
    const { log, role } = raft.inspect();
    rule(run, raft.commitIndex >= run.commitIndex, "the commit index never falls");
    rule(run, run.appliedIndex <= raft.commitIndex, "applied <= commit");
    rule(run, raft.commitIndex <= raft.lastIndex, "commit <= last");
    if (!run.last || run.last.index !== log.lastIndex || !log.holds(run.last)) this.checkLog(run);
    const wasPledged = role.kind === "follower" && raft.commitIndex <= role.pledgedIndex;
    const decides =
      run.ledTerm === raft.term ||
      (raft.commitIndex > this.commitIndex && (wasPledged || ruledAlone(raft)));
    if (decides && raft.commitIndex > run.commitIndex) this.recordCommits(run);
    rule(run, raft.commitIndex <= this.commitIndex, "a new commit is the leader's, or pledged");
    if (raft.commitIndex > run.commitIndex) {
      const term = this.committed.get(raft.commitIndex)?.term ?? log.base.term;
      rule(run, log.termAt(raft.commitIndex) === term, "a committed entry never changes");
      run.commitIndex = raft.commitIndex;
    }
    if (role.kind === "leader") this.checkLeader(run, role);
  }

  private checkLog(run: Run): void {
    const { raft, last } = run;
    const { log } = raft.inspect();
    const grew = last !== undefined && log.holds(last);
    rule(run, grew || run.ledTerm !== raft.term, "a leader never rewrites its log");
    // If each entry and the term before it agree across logs, then by induction the logs do.
    for (const entry of log.between(grew ? last.index : log.base.index, log.lastIndex)) {
      const seen = { entry, previousTerm: log.termAt(entry.index - 1) };
      const key = `${entry.index}/${entry.term}`;
      const first = this.entries.get(key) ?? seen;
      this.entries.set(key, first);
      const same = first.previousTerm === seen.previousTerm && sameEntry(first.entry, entry);
      rule(run, same, "logs that share an index and term agree up to there");
    }
    const changes = log.between(log.base.index, log.lastIndex).filter((it) => it.configuration);
    const { configuration } = changes.at(-1) ?? log.base;
    rule(run, sameMembers(raft.configuration, configuration), "membership follows the log");
    const pending = changes.filter(({ index }) => index > this.commitIndex);
    rule(run, pending.length <= 1, "a log has one uncommitted change at most");
    run.last = log.last;
  }

  private recordCommits(run: Run): void {
    const { raft } = run;
    const { log } = raft.inspect();
    const newest = log.idAt(raft.commitIndex);
    // A pledge was given under the configuration at its index, whatever has been appended since.
    const { configuration } = run.ledTerm === raft.term ? raft : log.checkpointAt(newest.index);
    const voters = ruledAlone(raft) ? [raft.id] : configuration.voters;
    const holders = voters.filter((id) => onDisk(this.runs.get(id)?.disk, newest));
    const old = newest.index <= this.commitIndex;
    rule(run, old || newest.term === raft.term || ruledAlone(raft), "a commit is of its own term");
    rule(run, old || holders.length > voters.length / 2, "a commit is durable on a majority");
    for (const entry of log.between(Math.max(run.commitIndex, log.base.index), raft.commitIndex)) {
      // Late acknowledgements can let a deposed leader commit what its successor already has.
      const known = this.committed.get(entry.index);
      if (known) known.committedIn = Math.min(known.committedIn, raft.term);
      else this.committed.set(entry.index, { ...entry, committedIn: raft.term });
      if (!known && entry.configuration) this.committedChanges.push(entry);
    }
    this.commitIndex = Math.max(this.commitIndex, raft.commitIndex);
    for (const other of this.runs.values()) if (other.raft.isLeader) this.checkComplete(other);
  }

  private checkComplete(run: Run): void {
    const { log } = run.raft.inspect();
    for (let index = this.commitIndex; index > log.base.index; index--) {
      const entry = this.committed.get(index);
      if (!entry || entry.committedIn > run.raft.term) continue;
      return rule(run, log.holds(entry), "a leader holds what earlier terms committed");
    }
  }

  private checkLeader(run: Run, leader: Leader): void {
    const { raft } = run;
    const { log, limits } = raft.inspect();
    if (run.ledTerm !== raft.term) {
      rule(run, !this.leaders.has(raft.term), "a term has one leader, once");
      rule(run, run.disk.ballot.term === raft.term, "a leader's term is durable");
      this.leaders.set(raft.term, raft.id);
      run.ledTerm = raft.term;
      this.checkComplete(run);
    }
    rule(run, leader.reads.length <= limits.pendingReads, "pending reads are bounded");
    for (const [id, { match, next, flow }] of leader.followers) {
      rule(run, match < next && next <= log.lastIndex + 1, "match < next <= last + 1");
      if (match > log.commitIndex) {
        const durable = this.everDurable.has(`${id}/${match}/${log.termAt(match)}`);
        rule(run, durable, "a match never exceeds what the follower made durable");
      }
      if (flow.kind !== "replicate") continue;
      const beforeLast = flow.windowBytes - (flow.window.at(-1)?.bytes ?? 0);
      const bounded = flow.window.length <= limits.windowAppends && beforeLast < limits.windowBytes;
      rule(run, bounded, "a window is bounded");
    }
  }

  private proposed(run: Run): void {
    const { log, limits } = run.raft.inspect();
    const pending = log.between(log.commitIndex, log.lastIndex);
    const bounded = pending.length === 1 || totalBytes(pending) <= limits.uncommittedBytes;
    rule(run, bounded, "uncommitted bytes are bounded");
    const early = pending.at(-1)?.configuration && !run.raft.committedInTerm;
    rule(run, !early, "a leader commits in its term before it changes the members");
  }

  private sent(run: Run, { to, message }: Envelope): void {
    const { raft, disk } = run;
    const { log, limits } = raft.inspect();
    const { kind, term } = message;
    if (kind === "vote" || kind === "voteGranted") {
      const choice = kind === "vote" ? raft.id : to;
      const durable =
        disk.ballot.term > term || (disk.ballot.term === term && disk.ballot.votedFor === choice);
      rule(run, durable, "a vote is durable before it is asked for or granted");
      this.voted(run, term, choice);
    } else if (message.kind === "accepted") {
      const { index } = message;
      const entryTerm = log.termAt(index) ?? this.committed.get(index)?.term ?? disk.base.term;
      const durable = disk.ballot.term >= term && onDisk(disk, { index, term: entryTerm });
      rule(run, durable, "entries and the term are durable before they are acknowledged");
    } else if (message.kind === "append") {
      const { entries } = message;
      rule(run, this.leaders.get(term) === raft.id, "only a leader appends");
      const bounded = entries.length <= 1 || totalBytes(entries) <= limits.appendBytes;
      rule(run, bounded, "an append is bounded");
    }
  }

  private voted(run: Run, term: number, choice: MemberId): void {
    const key = `${run.raft.id}/${term}`;
    rule(run, (this.votes.get(key) ?? choice) === choice, "a member has one vote in a term");
    this.votes.set(key, choice);
  }

  private writing(run: Run, write: LogWrite): void {
    rule(run, run.write === undefined, "one write is in flight at a time");
    rule(run, write.commitIndex <= run.raft.commitIndex, "the commit hint is committed");
    run.write = write;
  }

  private written(run: Run): void {
    const { write } = run;
    if (!write) return;
    this.stored(run, afterWrite(run.disk, write), write.entries);
    if (write.restartAt) this.stored(run, run.disk, [write.restartAt]);
    run.write = undefined;
  }

  private stored(run: Run, disk: StoredLog, added: readonly EntryId[]): void {
    const { term, votedFor } = disk.ballot;
    rule(run, term >= run.disk.ballot.term, "the durable term never falls");
    const earlierVote = term === run.disk.ballot.term ? run.disk.ballot.votedFor : undefined;
    rule(run, (earlierVote ?? votedFor) === votedFor, "a durable vote is never forgotten");
    if (votedFor !== undefined) this.voted(run, term, votedFor);
    for (const entry of added) this.everDurable.add(`${run.raft.id}/${entry.index}/${entry.term}`);
    run.disk = disk;
  }

  private applied(run: Run, entry: Entry): void {
    const committed = this.committed.get(entry.index);
    rule(run, entry.index === ++run.appliedIndex, "entries are applied once, in order");
    rule(run, !!committed && sameEntry(committed, entry), "only committed entries are applied");
    rule(run, termOnDisk(run.disk, entry.index) === entry.term, "an applied entry is durable");
    rule(run, run.disk.ballot.term >= committed.committedIn, "the state is not ahead of the term");
    this.appliedIndex = Math.max(this.appliedIndex, entry.index);
  }

  private installed(run: Run, at: Checkpoint): void {
    rule(run, at.index > run.commitIndex, "a snapshot moves the state forward");
    rule(run, run.disk.ballot.term === run.raft.term, "the state is not ahead of the term");
    this.checkCheckpoint(run, at);
    run.appliedIndex = at.index;
  }

  private trimmed(run: Run, base: Checkpoint, stateIndex: number): void {
    rule(run, base.index <= stateIndex, "the log is trimmed only behind the state on disk");
    rule(run, onDisk(run.disk, base), "a new base is on disk");
    this.checkCheckpoint(run, base);
  }

  private checkCheckpoint(run: Run, at: Checkpoint): void {
    const expected = this.configurationAt(at.index) ?? at.configuration;
    rule(run, sameMembers(at.configuration, expected), "a checkpoint has its membership");
  }

  private answered(run: Run, { id, index }: ReadIndex): void {
    // An answer meant for an earlier run of this member is held to the same rule.
    const floor = this.readFloors.get(`${run.raft.id}/${id}`) ?? Infinity;
    rule(run, index >= floor, "a read covers every write acknowledged before it began");
    rule(run, index <= this.commitIndex, "a read waits only for what is committed");
  }
}

type Observer<Method> = Method extends (...args: infer Args) => infer Result
  ? (result: Result, ...args: Args) => unknown
  : never;

function rule({ raft }: Run, holds: boolean, text: string): asserts holds {
  if (!holds) throw new RuleBroken(`member ${raft.id}, term ${raft.term}: ${text}`);
}

/** The last committed entry is a change that this member made as the only voter. */
function ruledAlone(raft: Raft): boolean {
  const { log } = raft.inspect();
  return log.changeIndex === log.commitIndex && isSoleVoter(log.previousConfiguration, raft.id);
}

function onDisk(disk: StoredLog | undefined, { index, term }: EntryId): boolean {
  return disk !== undefined && (index < disk.base.index || termOnDisk(disk, index) === term);
}

function sameEntry(a: Entry, b: Entry): boolean {
  return (
    a.term === b.term && a.data.equals(b.data) && sameMembers(a.configuration, b.configuration)
  );
}

function sameMembers(a: Configuration | undefined, b: Configuration | undefined): boolean {
  if (a === b || !a || !b) return a === b;
  const sameParts = a.voters.join() === b.voters.join() && a.learners.join() === b.learners.join();
  return sameParts && a.context.equals(b.context);
}

function totalBytes(entries: readonly Entry[]): number {
  return entries.reduce((sum, entry) => sum + entryBytes(entry), 0);
}
