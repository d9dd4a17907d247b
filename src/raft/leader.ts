/** A leader's term from start to end: taking office, proposals, commits, and giving up office. */
import { entryBytes } from "./log.ts";
import {
  checkChange,
  commitChangeIfAlone,
  hasMajority,
  isSoleVoter,
  liveConfigurations,
  majorityIndex,
} from "./membership.ts";
import type { Accepted, Rejected } from "./messages.ts";
import type { Leader, Node } from "./node.ts";
import { Progress } from "./progress.ts";
import { answerReads, tickReads } from "./reads.ts";
import { backOff, sendAppends } from "./replication.ts";
import { tickSnapshot } from "./snapshots.ts";
import type { Configuration, MemberId } from "./types.ts";

export type ProposalOutcome = "appended" | "not-leader" | "busy";

export function becomeLeader(node: Node): void {
  const leader: Leader = {
    kind: "leader",
    openingIndex: node.log.lastIndex + 1,
    followers: new Map(),
    pledgedIndex: 0,
    round: 0,
    reads: [],
    transfer: undefined,
  };
  node.become(leader);
  // Older entries commit only behind one of this term, and no client may come to supply it.
  node.log.append({ index: leader.openingIndex, term: node.term, data: Buffer.alloc(0) });
  trackMembers(node, leader);
}

export function propose(
  node: Node,
  leader: Leader,
  data: Buffer,
  configuration: Configuration | undefined,
): ProposalOutcome {
  const { log } = node;
  if (leader.transfer) return "busy";
  const plain = { index: log.lastIndex + 1, term: node.term, data };
  const entry = configuration ? { configuration, ...plain } : plain;
  const pendingBytes = log.bytesBetween(log.commitIndex, log.lastIndex);
  if (pendingBytes > 0 && pendingBytes + entryBytes(entry) > node.limits.uncommittedBytes) {
    return "busy";
  }
  if (configuration) {
    // An earlier leader may have begun another change that we never saw. The two results could
    // have disjoint majorities. A commit in our own term rules that other one out for good.
    if (log.changePending || log.commitIndex < leader.openingIndex) return "busy";
    checkChange(log.configuration, configuration);
  }
  log.append(entry);
  if (configuration) trackMembers(node, leader);
  return "appended";
}

function trackMembers(node: Node, { followers }: Leader): void {
  const members = liveConfigurations(node.log).flatMap((it) => [...it.voters, ...it.learners]);
  for (const id of followers.keys()) if (!members.includes(id)) followers.delete(id);
  for (const id of members) {
    if (id !== node.id && !followers.has(id)) followers.set(id, new Progress(node.log.lastIndex));
  }
}

export function onAppendReply(
  node: Node,
  leader: Leader,
  from: MemberId,
  reply: Accepted | Rejected,
): void {
  const follower = leader.followers.get(from);
  if (!follower || reply.index > node.log.lastIndex) return;
  follower.heard(reply.round);
  if (reply.kind === "accepted") follower.accepted(reply.index);
  else backOff(node, from, follower, reply);
  if (leader.transfer?.target === from) handOverIfCaughtUp(node, from, follower);
  advanceCommit(node, leader);
}

/** Commits what a majority has on disk, and answers the reads that can now be answered. */
export function advanceCommit(node: Node, leader: Leader): void {
  const { log } = node;
  const changeWasPending = log.changePending;
  const index = majorityIndex(log.configuration, (voter) =>
    voter === node.id ? log.durableIndex : (leader.followers.get(voter)?.match ?? 0),
  );
  // An entry of an earlier term is not safe just because a majority holds it: a member whose log
  // ends in a later term could still be elected, and replace it (figure 8 of the Raft paper).
  if (index >= leader.openingIndex) log.commitTo(index);
  commitChangeIfAlone(log, node.id);
  answerReads(node, leader);

  if (log.changePending) return;
  if (!log.configuration.voters.includes(node.id)) return resign(node, leader);
  if (changeWasPending) {
    sendAppends(node, leader); // The last that a removed member hears: its removal is committed.
    trackMembers(node, leader);
  }
}

export function tickLeader(node: Node, leader: Leader): void {
  const { configuration } = node.log;
  const heartbeatDue = ++node.elapsedTicks >= node.heartbeatTicks;
  if (heartbeatDue) node.elapsedTicks = 0;
  for (const follower of leader.followers.values()) {
    if (heartbeatDue) follower.heartbeatDue = true;
    if (++follower.silentTicks >= node.electionTicks) follower.responsive = false;
    tickSnapshot(follower);
  }
  tickReads(node, leader);
  // Proposals wait during a transfer, so one that fails must end.
  if (leader.transfer && --leader.transfer.ticksLeft <= 0) leader.transfer = undefined;

  // Heartbeats keep others from being elected. So a leader that can only send, or whose disk is
  // dead, must stop sending them.
  const heard = (voter: MemberId): boolean =>
    voter === node.id ||
    (leader.followers.get(voter)?.silentTicks ?? Infinity) < node.electionTicks;
  if (!hasMajority(configuration, heard)) node.become({ kind: "leaderless" });
  else if (node.diskStalled && !isSoleVoter(configuration, node.id)) resign(node, leader);
}

export function startTransfer(node: Node, leader: Leader, target: MemberId): void {
  const follower = leader.followers.get(target);
  if (!follower || !node.log.configuration.voters.includes(target)) return;
  if (leader.transfer?.target === target) return;
  leader.transfer = { target, ticksLeft: node.electionTicks };
  handOverIfCaughtUp(node, target, follower);
}

function handOverIfCaughtUp(node: Node, target: MemberId, follower: Progress): void {
  if (follower.match < node.log.lastIndex) return;
  node.send(target, { kind: "campaignNow", term: node.term });
}

export function bestSuccessor(node: Node, leader: Leader): MemberId | undefined {
  const { voters } = node.log.configuration;
  const [best] = [...leader.followers]
    .filter(([id, follower]) => follower.responsive && voters.includes(id))
    .sort(([, a], [, b]) => b.match - a.match || a.silentTicks - b.silentTicks);
  return best?.[0];
}

/** Steps down at once, and spares the others the election timeout if it can. */
function resign(node: Node, leader: Leader): void {
  sendAppends(node, leader);
  const successor = bestSuccessor(node, leader);
  if (successor !== undefined) node.send(successor, { kind: "campaignNow", term: node.term });
  node.become({ kind: "leaderless" });
}
