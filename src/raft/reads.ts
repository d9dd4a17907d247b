/**
 * Linearizable reads, by ReadIndex. A leader's commit index covers every acknowledged write, unless
 * it has been replaced without knowing. So it notes the index, and then proves that it still led
 * after the read began: a majority answers a message that was sent after that moment.
 *
 * Rounds are numbered to tell which message a reply answers. Otherwise:
 *
 *     A sends a heartbeat, B replies, and the reply is delayed
 *     B and C elect C, which commits x = 2
 *     a read reaches A, then the old reply does, and A serves x = 1
 *
 * No clock takes part, so no pause can make a read stale.
 */
import { hasMajority, majorityOf } from "./membership.ts";
import type { Leader, Node, PendingRead } from "./node.ts";
import type { Progress } from "./progress.ts";
import type { MemberId } from "./types.ts";

/** After this long, a round asks all voters. Two ticks make sure that a whole one has passed. */
const ASK_ALL_AFTER_TICKS = 2;

export function startRead(node: Node, leader: Leader, origin: MemberId, id: bigint): void {
  // Until its opening entry commits, a leader does not know how far earlier leaders committed.
  const index = Math.max(node.log.commitIndex, leader.openingIndex, leader.pledgedIndex);
  const read = { id, index, origin, round: ++leader.round, waitedTicks: 0 };
  if (isReady(node, leader, read)) return answer(node, read);
  if (leader.reads.length >= node.limits.pendingReads) return;
  leader.reads.push(read);

  // Messages are costly, so ask only as many as a majority needs: those that answered last.
  const { configuration } = node.log;
  const silent = unconfirmed(node, leader, read);
  const spare = configuration.voters.length - majorityOf(configuration);
  const needed = Math.max(0, silent.length - spare);
  const likely = silent.filter((it) => it.responsive).sort((a, b) => b.round - a.round);
  const asked = likely.length >= needed ? likely.slice(0, needed) : silent;
  for (const follower of asked) follower.heartbeatDue = true;
}

export function tickReads(node: Node, leader: Leader): void {
  for (const read of leader.reads) {
    if (++read.waitedTicks !== ASK_ALL_AFTER_TICKS) continue;
    for (const follower of unconfirmed(node, leader, read)) follower.heartbeatDue = true;
  }
}

export function answerReads(node: Node, leader: Leader): void {
  if (leader.reads.length === 0) return;
  const waiting: PendingRead[] = [];
  for (const read of leader.reads) {
    if (isReady(node, leader, read)) answer(node, read);
    else waiting.push(read);
  }
  leader.reads = waiting;
}

/**
 * A voter confirms a read by being in our term at some moment after the read began, for then it
 * had not helped to elect a later leader before. An echo of the round shows that. So does the
 * forwarded request itself: its origin sent it after the read began, and put our term in it.
 * With three voters, the origin and the leader are a majority, and no round is needed.
 */
function confirms(node: Node, leader: Leader, read: PendingRead, voter: MemberId): boolean {
  if (voter === node.id || voter === read.origin) return true;
  return (leader.followers.get(voter)?.round ?? 0) >= read.round;
}

function unconfirmed(node: Node, leader: Leader, read: PendingRead): Progress[] {
  return node.log.configuration.voters
    .filter((voter) => !confirms(node, leader, read, voter))
    .flatMap((voter) => leader.followers.get(voter) ?? []);
}

function isReady(node: Node, leader: Leader, read: PendingRead): boolean {
  if (node.log.commitIndex < read.index) return false;
  return hasMajority(node.log.configuration, (voter) => confirms(node, leader, read, voter));
}

function answer(node: Node, { origin, id, index }: PendingRead): void {
  if (origin === node.id) node.answeredReads.push({ id, index });
  else node.send(origin, { kind: "readIndex", term: node.term, id, index });
}
