/**
 * Copying the leader's log. Each append names the entry before it, and a follower accepts only if
 * it holds that entry. By induction the two logs then agree up to the append's end.
 *
 *     leader     1 1 1 4 4 5 5      "after 7 of term 5"   rejected, hint: 6 of term 3
 *     follower   1 1 1 2 2 3        "after 3 of term 1"   accepted: 2 2 3 becomes 4 4 5 5
 *
 * A heartbeat is an append with no entries, so it is checked too: it uncovers lost appends, draws
 * a lost acknowledgement again, and can never commit a tail that differs from the leader's.
 *
 * Appends and acknowledgements are not queued. They are worked out from the state when the caller
 * asks for messages, so one of each covers all that happened since it last asked.
 */
import type { Append, Rejected } from "./messages.ts";
import type { Follower, Leader, Node } from "./node.ts";
import { commitPledged, pledgeFor } from "./pledges.ts";
import type { Progress } from "./progress.ts";
import type { Entry, MemberId } from "./types.ts";

export function sendAppends(node: Node, leader: Leader): void {
  const { log, limits } = node;
  for (const [to, follower] of leader.followers) {
    if (follower.next <= log.base.index) {
      // What it needs may be trimmed. Only its rejection can tell, and shows that it is alive.
      if (follower.flow.kind === "snapshot") follower.next = log.base.index + 1;
      else follower.probeFrom(log.base.index + 1, { held: true });
    }
    while (follower.next <= log.lastIndex && follower.hasRoom(limits)) {
      const after = follower.next - 1;
      const fits = (index: number): boolean => log.bytesBetween(after, index) <= limits.appendBytes;
      const through = Math.max(after + 1, log.lastWhere(fits) ?? 0);
      sendAppend(node, leader, to, follower, log.between(after, through));
      follower.sent(through, log.bytesBetween(after, through));
    }
    const news = Math.max(log.commitIndex, pledgeFor(node, leader, to));
    const hasNews =
      follower.flow.kind === "replicate" && follower.toldCommit < Math.min(news, follower.next - 1);
    if (hasNews || follower.heartbeatDue) sendAppend(node, leader, to, follower, []);
  }
}

function sendAppend(
  node: Node,
  leader: Leader,
  to: MemberId,
  follower: Progress,
  entries: Entry[],
): void {
  const { term } = node;
  const { commitIndex } = node.log;
  const pledgedIndex = pledgeFor(node, leader, to);
  const prev = node.log.idAt(follower.next - 1);
  const { round } = leader;
  const urgent = follower.heartbeatDue;
  node.send(to, { kind: "append", term, prev, entries, commitIndex, pledgedIndex, round, urgent });
  leader.pledgedIndex = Math.max(leader.pledgedIndex, pledgedIndex);
  follower.toldCommit = Math.min(Math.max(commitIndex, pledgedIndex), prev.index + entries.length);
  follower.heartbeatDue = false;
}

/** Both sides skip all that cannot match, so this takes a round trip per term, not per entry. */
export function backOff(node: Node, from: MemberId, follower: Progress, reply: Rejected): void {
  if (!follower.awaitsAnswerAt(reply.index)) return;
  const match = Math.min(node.log.lastPossibleMatch(reply.hint) ?? -1, reply.index - 1);
  if (match >= node.log.base.index) return follower.probeFrom(match + 1, { held: false });
  follower.awaitSnapshot(node.log.base.index);
  node.snapshotRequests.push(from);
}

/** Appends in flight may be lost, so whatever is unacknowledged goes out again. */
export function onLinkChange(follower: Progress, { open }: { open: boolean }): void {
  if (follower.flow.kind === "replicate") follower.probeFrom(follower.match + 1, { held: true });
  if (open) follower.heartbeatDue = true;
  else follower.responsive = false;
}

/** Takes `leader` as the leader of the current term, heard just now. */
export function follow(node: Node, leader: MemberId): Follower {
  node.elapsedTicks = 0;
  if (node.role.kind === "follower" && node.role.leader === leader) return node.role;
  const role: Follower = {
    kind: "follower",
    leader,
    agreedIndex: node.log.commitIndex, // Every leader holds what is committed.
    acknowledgedIndex: Math.min(node.log.commitIndex, node.log.durableIndex),
    pledgedIndex: 0,
    round: 0,
    replyDue: false,
  };
  node.become(role);
  return role;
}

export function onAppend(node: Node, role: Follower, append: Append): void {
  const { log } = node;
  const { prev, entries } = append;
  role.round = Math.max(role.round, append.round);

  if (prev.index >= log.commitIndex && !log.holds(prev)) {
    const hint = log.idAt(log.lastPossibleMatch(prev) ?? log.base.index);
    const { leader, round } = role;
    return node.send(leader, { kind: "rejected", term: node.term, index: prev.index, hint, round });
  }
  for (const entry of entries) {
    // A late or repeated append must not cut off the entries that came after it.
    if (entry.index <= log.commitIndex || log.holds(entry)) continue;
    if (entry.index <= log.lastIndex) log.truncateAfter(entry.index - 1);
    log.append(entry);
  }
  const end = prev.index + entries.length;
  // Entries sent again mean that the leader missed our acknowledgement.
  if (append.urgent || (entries.length > 0 && end <= role.acknowledgedIndex)) role.replyDue = true;
  role.agreedIndex = Math.min(Math.max(role.agreedIndex, end), log.lastIndex);
  // Beyond the agreed index our log may differ from the leader's.
  log.commitTo(Math.min(append.commitIndex, role.agreedIndex));
  role.pledgedIndex = Math.max(role.pledgedIndex, append.pledgedIndex);
  commitPledged(node, role);
}

/** Vouches only for what is on disk. An urgent reply does not wait for more to get there. */
export function acknowledge(node: Node, role: Follower): void {
  const index = Math.min(role.agreedIndex, node.log.durableIndex);
  if (!role.replyDue && index <= role.acknowledgedIndex) return;
  node.send(role.leader, { kind: "accepted", term: node.term, index, round: role.round });
  role.acknowledgedIndex = index;
  role.replyDue = false;
}
