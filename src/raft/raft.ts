/**
 * Raft makes several members agree on one log, for as long as a majority of them can talk. Each
 * applies that log to its own state, so all pass through the same states.
 *
 * Time is divided into terms, each with one leader at most. The leader appends entries and copies
 * them to its followers. An entry that a majority has on disk is committed: every later leader
 * will hold it, so it is safe to apply. A write to three members goes like this:
 *
 *     leader A                           follower B                    follower C
 *     propose(x): entry 8
 *     append [8] after 7  ------------>  holds 7, so takes 8           (slow, or down)
 *     syncs 8                            syncs 8
 *                         <------------  accepted 8
 *     2 of 3: commits 8, applies x
 *     append [], commit 8 ------------>  applies x
 *
 * If A now dies, B or C starts a new term and asks for votes. C cannot win, because B refuses a
 * log that is older than its own. B wins, and x survives. If A comes back, the first message with
 * the new term makes it a follower, and B's entries replace any that A had not committed.
 *
 * This folder does no I/O and has no clock. The caller feeds in what happened (`tick`, `step`,
 * `propose`, `writeFinished`...) and then pulls what to do about it (`takeMessages`, `takeWrite`,
 * `takeCommitted`...). The more it feeds in between pulls, the more each message and sync carries.
 *
 * Read in this order:
 *
 * 1. types.ts, messages.ts, node.ts: the vocabulary, and what a member remembers.
 * 2. election.ts: how a leader is chosen.
 * 3. replication.ts, progress.ts: how its log reaches the others.
 * 4. leader.ts: when an entry is committed, and when a leader gives up.
 * 5. log.ts, writer.ts: what is in memory, and what is on disk.
 * 6. reads.ts, snapshots.ts, membership.ts: reads, a log of bounded size, and changing the members.
 * 7. pledges.ts: how a follower among three learns of a commit sooner than shown above.
 */
import { invariant, unreachable } from "../base/invariant.ts";
import {
  campaignIfAlone,
  countVotes,
  hearsLeader,
  hurry,
  onCampaignNow,
  onGranted,
  onPreVote,
  onVote,
  tickElection,
} from "./election.ts";
import {
  advanceCommit,
  bestSuccessor,
  onAppendReply,
  propose,
  type ProposalOutcome,
  startTransfer,
  tickLeader,
} from "./leader.ts";
import { commitChangeIfAlone } from "./membership.ts";
import type { Envelope, Message } from "./messages.ts";
import { Node, type ReadIndex } from "./node.ts";
import type { RaftOptions, Retention } from "./options.ts";
import { commitPledged } from "./pledges.ts";
import type { Progress } from "./progress.ts";
import { startRead } from "./reads.ts";
import { acknowledge, follow, onAppend, onLinkChange, sendAppends } from "./replication.ts";
import { onSnapshot, onSnapshotSent, trim } from "./snapshots.ts";
import type { Checkpoint, Configuration, Entry, LogWrite, MemberId, StoredLog } from "./types.ts";

export type { Limits, RaftOptions, Retention } from "./options.ts";

export class Raft {
  readonly id: MemberId;
  private readonly node: Node;

  /**
   * `applied` is where the state on disk stands, at or after the log's base. If the log does not
   * hold that entry, as after a crash during a snapshot install, the first write restarts it there.
   */
  constructor(options: RaftOptions, stored: StoredLog, applied: Checkpoint) {
    this.id = options.id;
    this.node = new Node(options, stored, applied);
    commitChangeIfAlone(this.node.log, this.id);
    campaignIfAlone(this.node);
  }

  get term(): number {
    return this.node.term;
  }

  get leader(): MemberId | undefined {
    const { role } = this.node;
    if (role.kind === "leader") return this.id;
    return role.kind === "follower" ? role.leader : undefined;
  }

  get isLeader(): boolean {
    return this.node.role.kind === "leader";
  }

  get commitIndex(): number {
    return this.node.log.commitIndex;
  }

  get lastIndex(): number {
    return this.node.log.lastIndex;
  }

  /** The entries up to here have been trimmed. */
  get baseIndex(): number {
    return this.node.log.base.index;
  }

  /** The configuration is committed, and a leader has committed in this term. */
  get canReconfigure(): boolean {
    return this.committedInTerm && !this.node.log.changePending;
  }

  /** The latest one appended, committed or not. */
  get configuration(): Configuration {
    return this.node.log.configuration;
  }

  /** There is a leader, and it is known to have committed an entry of its own. */
  get committedInTerm(): boolean {
    return this.leader !== undefined && this.node.log.termAt(this.commitIndex) === this.term;
  }

  get transferring(): boolean {
    const { role } = this.node;
    return role.kind === "leader" && role.transfer !== undefined;
  }

  /** The whole state, for checks and diagnostics. */
  inspect(): Readonly<Node> {
    return this.node;
  }

  // What happened.

  tick(): void {
    const { node } = this;
    node.writer.tick();
    if (node.role.kind === "leader") tickLeader(node, node.role);
    else tickElection(node);
  }

  step(from: MemberId, message: Message): void {
    const { node } = this;
    if (from === this.id || !this.admit(from, message)) return;
    const { role } = node;
    switch (message.kind) {
      case "append":
        if (role.kind !== "leader") onAppend(node, follow(node, from), message);
        return;
      case "accepted":
      case "rejected":
        if (role.kind === "leader") onAppendReply(node, role, from, message);
        return;
      case "preVote":
        return onPreVote(node, from, message);
      case "preVoteGranted":
        return onGranted(node, from, "preCandidate");
      case "vote":
        return onVote(node, from, message);
      case "voteGranted":
        return onGranted(node, from, "candidate");
      case "campaignNow":
        return onCampaignNow(node);
      case "read":
        if (role.kind === "leader") startRead(node, role, from, message.id);
        return;
      case "readIndex":
        node.answeredReads.push({ id: message.id, index: message.index });
        return;
      case "newerTerm":
        return;
      default:
        return unreachable(message);
    }
  }

  /** The rule of terms: an older one is refused, and a newer one becomes ours. */
  private admit(from: MemberId, message: Message): boolean {
    const { node } = this;
    const { kind, term } = message;
    if (term < node.term) {
      if (kind === "append" || kind === "preVote" || kind === "vote") {
        node.send(from, { kind: "newerTerm", term: node.term });
      }
      return false;
    }
    if (term === node.term || kind === "preVote") return true;
    if (kind === "preVoteGranted") return false;
    if (kind === "vote" && !message.transfer && hearsLeader(node)) return false;
    node.enterTerm(term);
    return true;
  }

  /** Our link to `peer` is up, or up again. */
  peerConnected(peer: MemberId): void {
    const follower = this.progressOf(peer);
    if (follower) onLinkChange(follower, { open: true });
    else if (this.node.justStarted || this.node.role.kind === "preCandidate") hurry(this.node);
  }

  /** Our link to `peer` has closed. Messages in flight may be lost. */
  peerClosed(peer: MemberId): void {
    const follower = this.progressOf(peer);
    if (follower) onLinkChange(follower, { open: false });
    else if (!this.isLeader && peer === this.leader) hurry(this.node);
  }

  /**
   * An appended entry may still be lost with its leader. "busy" means try later: a transfer is
   * under way, too much is uncommitted, or it is too early for another change of configuration.
   */
  propose(data: Buffer, configuration?: Configuration): ProposalOutcome {
    const { node } = this;
    if (node.role.kind !== "leader") return "not-leader";
    return propose(node, node.role, data, configuration);
  }

  /**
   * Asks which index a read that begins now must wait for. The answer comes from `takeReads`, or
   * never. An ID must not repeat, even across restarts, or a late answer could serve a newer read.
   */
  read(id: bigint): void {
    const { node } = this;
    const { role } = node;
    if (role.kind === "leader") startRead(node, role, this.id, id);
    if (role.kind === "follower") node.send(role.leader, { kind: "read", term: node.term, id });
  }

  /** Does nothing unless this member leads and `target` is another voter. */
  transferLeadership(target: MemberId): void {
    if (this.node.role.kind === "leader") startTransfer(this.node, this.node.role, target);
  }

  /** The write from `takeWrite` is durable. */
  writeFinished(): void {
    const { node } = this;
    node.writer.finish();
    if (node.role.kind === "leader") return advanceCommit(node, node.role);
    if (node.role.kind === "follower") commitPledged(node, node.role);
    commitChangeIfAlone(node.log, this.id);
    countVotes(node);
    campaignIfAlone(node);
  }

  snapshotSent(peer: MemberId, ok: boolean): void {
    const follower = this.progressOf(peer);
    if (follower) onSnapshotSent(this.node, follower, ok);
  }

  /**
   * A snapshot from the leader of `term` is staged. If this returns true, the next write restarts
   * the log at `at`: swap the state in before doing that write. If false, discard it.
   */
  offerSnapshot(from: MemberId, term: number, at: Checkpoint): boolean {
    const { node } = this;
    if (term > node.term) node.enterTerm(term);
    if (term < node.term) node.send(from, { kind: "newerTerm", term: node.term });
    if (term < node.term || this.isLeader) return false;
    return onSnapshot(node, follow(node, from), at);
  }

  /** The state on disk has reached `durableIndex`. Returns the base that the disk's log may take. */
  trim(durableIndex: number, keep: Retention): Checkpoint {
    return trim(this.node, durableIndex, keep);
  }

  // What to do about it.

  takeMessages(): Envelope[] {
    const { node } = this;
    if (!node.ballotDurable) return [];
    if (node.role.kind === "leader") sendAppends(node, node.role);
    if (node.role.kind === "follower") acknowledge(node, node.role);
    return node.outbox.splice(0);
  }

  /** All that is not yet on disk. Undefined if that is nothing, or a write is in flight. */
  takeWrite(): LogWrite | undefined {
    return this.node.writer.take(this.node.ballot);
  }

  /** The next entries to apply. Each is handed out once. */
  takeCommitted(): readonly Entry[] {
    // After a crash, the state must not hold commits of a term that the ballot has not reached.
    return this.node.ballotDurable ? this.node.log.deliver() : [];
  }

  takeReads(): ReadIndex[] {
    return this.node.answeredReads.splice(0);
  }

  /** Followers to send a snapshot to. Report each outcome to `snapshotSent`. */
  takeSnapshotRequests(): MemberId[] {
    return this.node.snapshotRequests.splice(0);
  }

  // Questions.

  /** The responsive voter that has most of the log. */
  bestSuccessor(): MemberId | undefined {
    const { node } = this;
    return node.role.kind === "leader" ? bestSuccessor(node, node.role) : undefined;
  }

  /** How much of the log a member has on disk. Only a leader knows. */
  matchOf(peer: MemberId): number | undefined {
    if (this.isLeader && peer === this.id) return this.node.log.durableIndex;
    return this.progressOf(peer)?.match;
  }

  /** For an index from the log's base to the commit index. */
  checkpointAt(index: number): Checkpoint {
    invariant(index <= this.commitIndex, "a checkpoint is committed");
    return this.node.log.checkpointAt(index);
  }

  private progressOf(peer: MemberId): Progress | undefined {
    const { role } = this.node;
    return role.kind === "leader" ? role.followers.get(peer) : undefined;
  }
}
