/** The state of one member, which the other files of this folder act on. */
import { Log } from "./log.ts";
import type { Envelope, Message } from "./messages.ts";
import { DEFAULT_LIMITS, type Limits, type RaftOptions } from "./options.ts";
import type { Progress } from "./progress.ts";
import type { Ballot, Checkpoint, MemberId, StoredLog } from "./types.ts";
import { Writer } from "./writer.ts";

export type Role = Leaderless | Follower | Candidate | Leader;

/** A follower that knows no leader. */
export interface Leaderless {
  readonly kind: "leaderless";
}

export interface Follower {
  readonly kind: "follower";
  readonly leader: MemberId;
  /** Our log is known to agree with this leader's up to here. */
  agreedIndex: number;
  acknowledgedIndex: number;
  pledgedIndex: number;
  /** The latest read round that we have seen. */
  round: number;
  replyDue: boolean;
}

export interface Candidate {
  readonly kind: "preCandidate" | "candidate";
  readonly supporters: Set<MemberId>;
}

export interface Leader {
  readonly kind: "leader";
  /** That of the empty entry with which it opened its term. */
  readonly openingIndex: number;
  readonly followers: Map<MemberId, Progress>;
  /** The highest that it has pledged to any follower. */
  pledgedIndex: number;
  round: number;
  reads: PendingRead[];
  transfer: { readonly target: MemberId; ticksLeft: number } | undefined;
}

export interface ReadIndex {
  readonly id: bigint;
  /** The read may be served from any state that has applied this entry. */
  readonly index: number;
}

export interface PendingRead extends ReadIndex {
  readonly origin: MemberId;
  readonly round: number;
  waitedTicks: number;
}

/** Messages pile up only behind a stalled disk. Past this many they are lost, as any may be. */
const MAX_HELD_MESSAGES = 1024;

/** A write that takes this many election timeouts means a dead disk. */
const STALL_TIMEOUTS = 2;

export class Node {
  readonly id: MemberId;
  readonly electionTicks: number;
  readonly heartbeatTicks: number;
  readonly limits: Limits;
  readonly log: Log;
  readonly writer: Writer;

  ballot: Ballot;
  role: Role = { kind: "leaderless" };
  /** Since the role began, or the last heartbeat was sent or heard. */
  elapsedTicks = 0;
  /** When to seek election. It is random, so that members rarely do so together. */
  timeoutTicks = 0;
  /** While positive, there is good reason to think that nobody leads, and timeouts are short. */
  hurryTicks = 0;
  /** It has seen neither a leader nor an election since it started. */
  justStarted = true;

  outbox: Envelope[] = [];
  answeredReads: ReadIndex[] = [];
  snapshotRequests: MemberId[] = [];

  private readonly random: () => number;

  constructor(options: RaftOptions, stored: StoredLog, applied: Checkpoint) {
    this.id = options.id;
    this.electionTicks = options.electionTicks;
    this.heartbeatTicks = options.heartbeatTicks;
    this.random = options.random;
    this.limits = { ...DEFAULT_LIMITS, ...options.limits };
    this.log = new Log(stored, applied);
    this.writer = new Writer(this.log, stored.ballot);
    const { term } = this.log.last;
    this.ballot = term > stored.ballot.term ? { term, votedFor: undefined } : stored.ballot;
    this.resetTimer();
  }

  get term(): number {
    return this.ballot.term;
  }

  /** Until this holds nothing leaves the member, since a crash could make it take back its word. */
  get ballotDurable(): boolean {
    return this.ballot === this.writer.durableBallot;
  }

  get diskStalled(): boolean {
    return this.writer.waitedTicks >= STALL_TIMEOUTS * this.electionTicks;
  }

  send(to: MemberId, message: Message): void {
    if (this.ballotDurable || this.outbox.length < MAX_HELD_MESSAGES) {
      this.outbox.push({ to, message });
    }
  }

  become(role: Role): void {
    if (this.role.kind === "leader") this.snapshotRequests = [];
    if (role.kind === "leader" || role.kind === "follower") {
      this.hurryTicks = 0;
      this.justStarted = false;
    }
    this.role = role;
    this.resetTimer();
  }

  enterTerm(term: number): void {
    this.ballot = { term, votedFor: undefined };
    this.justStarted = false;
    this.become({ kind: "leaderless" });
  }

  resetTimer(): void {
    let ticks = this.electionTicks;
    // A pre-vote costs little to repeat. An election must be given time for two disk syncs.
    if (this.hurryTicks > 0) ticks = this.role.kind === "preCandidate" ? 2 : this.heartbeatTicks;
    this.elapsedTicks = 0;
    this.timeoutTicks = ticks + Math.floor(this.random() * ticks);
  }
}
