/**
 * Choosing a leader. A member votes once a term, and only for a log at least as new as its own.
 * So a term has one leader at most, and that leader holds every committed entry: the majority
 * that elected it overlaps each majority that stored one.
 *
 *     leaderless --timeout--> preCandidate --majority--> candidate --majority--> leader
 *
 * The pre-vote is a poll that changes no term and no vote. A member that was cut off therefore
 * comes back with the term it had, and deposes nobody.
 */
import { becomeLeader } from "./leader.ts";
import { hasMajority, isSoleVoter, liveConfigurations } from "./membership.ts";
import type { Message, PreVote, Vote } from "./messages.ts";
import type { Candidate, Node } from "./node.ts";
import type { EntryId, MemberId } from "./types.ts";

export function tickElection(node: Node): void {
  if (node.hurryTicks > 0) node.hurryTicks--;
  // A candidate's requests have not left while its own vote is on the way to the disk.
  if (node.role.kind === "candidate" && !node.ballotDurable) return;
  if (++node.elapsedTicks >= node.timeoutTicks) startPreVote(node);
}

/**
 * Seeks election without waiting for the timeout. A false alarm is harmless: members that still
 * hear the leader ignore it, and the next heartbeat ends it.
 */
export function hurry(node: Node): void {
  node.hurryTicks = node.electionTicks;
  startPreVote(node);
}

export function campaignIfAlone(node: Node): void {
  if (node.role.kind === "leaderless" && isSoleVoter(node.log.configuration, node.id)) {
    startPreVote(node);
  }
}

/** The leader hands over, so there is no need for a poll. */
export function onCampaignNow(node: Node): void {
  if (node.role.kind !== "leader" && mayCampaign(node)) campaign(node, { transfer: true });
}

function mayCampaign(node: Node): boolean {
  if (node.log.restarting || node.diskStalled) return false;
  return liveConfigurations(node.log).some(({ voters }) => voters.includes(node.id));
}

function startPreVote(node: Node): void {
  if (!mayCampaign(node)) return node.become({ kind: "leaderless" });
  node.become({ kind: "preCandidate", supporters: new Set([node.id]) });
  askVoters(node, preVoteOf(node));
  countVotes(node);
}

function campaign(node: Node, { transfer }: { transfer: boolean }): void {
  node.enterTerm(node.term + 1);
  node.ballot = { term: node.term, votedFor: node.id };
  node.become({ kind: "candidate", supporters: new Set([node.id]) });
  askVoters(node, { kind: "vote", term: node.term, last: node.log.last, transfer });
}

function preVoteOf(node: Node): PreVote {
  return { kind: "preVote", term: node.term, last: node.log.last };
}

function askVoters(node: Node, request: Message): void {
  for (const voter of node.log.configuration.voters) {
    if (voter !== node.id) node.send(voter, request);
  }
}

/**
 * While a leader is heard, requests for votes are ignored, their terms too. That keeps a removed
 * member, or one with a bad link, from unseating it.
 */
export function hearsLeader({ role, elapsedTicks, electionTicks }: Node): boolean {
  return role.kind === "leader" || (role.kind === "follower" && elapsedTicks < electionTicks);
}

/** Like votes, it is answered whatever our configuration says: ours may be out of date. */
export function onPreVote(node: Node, from: MemberId, request: PreVote): void {
  if (hearsLeader(node)) {
    const follower = node.role.kind === "leader" ? node.role.followers.get(from) : undefined;
    if (follower) follower.heartbeatDue = true;
    return;
  }
  const lead = compareLogs(request.last, node.log.last);
  if (node.role.kind === "preCandidate") {
    // Followers see the leader's connection close at the same moment, and would split the vote.
    // So the worse bid gives way, by log and then by ID.
    if (lead > 0 || (lead === 0 && from > node.id)) {
      node.become({ kind: "leaderless" });
    } else if (node.hurryTicks > 0 && request.term === node.term) {
      // The rival may have ignored our bid, having seen the close later. We insist only during
      // the hurry, because the better bid may be one that cannot reach a majority.
      return node.send(from, preVoteOf(node));
    }
  }
  if (lead >= 0) node.send(from, { kind: "preVoteGranted", term: request.term });
}

export function onVote(node: Node, from: MemberId, request: Vote): void {
  const { term, votedFor } = node.ballot;
  if (hearsLeader(node) || (votedFor !== undefined && votedFor !== from)) return;
  if (compareLogs(request.last, node.log.last) < 0) return;
  if (votedFor === undefined) node.ballot = { term, votedFor: from };
  node.hurryTicks = 0;
  node.become({ kind: "leaderless" });
  node.send(from, { kind: "voteGranted", term });
}

export function onGranted(node: Node, from: MemberId, stage: Candidate["kind"]): void {
  if (node.role.kind !== stage) return;
  node.role.supporters.add(from);
  countVotes(node);
}

export function countVotes(node: Node): void {
  const { role } = node;
  if (role.kind !== "preCandidate" && role.kind !== "candidate") return;
  if (!hasMajority(node.log.configuration, (voter) => role.supporters.has(voter))) return;
  if (role.kind === "preCandidate") campaign(node, { transfer: false });
  // Even a sole voter waits for its disk, or after a crash it could lead the same term twice.
  else if (node.ballotDurable) becomeLeader(node);
}

/** Positive if the log that ends in `a` is newer. */
function compareLogs(a: EntryId, b: EntryId): number {
  return a.term - b.term || a.index - b.index;
}
