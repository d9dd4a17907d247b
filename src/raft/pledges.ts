/**
 * A shortcut for two or three voters, where the leader and any one follower are a majority. Once
 * the leader's own sync is done, it says so: it pledges that index. A follower that has synced it
 * too then knows that it is committed, without waiting for its acknowledgement to go there and the
 * news to come back.
 *
 *     leader A                           follower B
 *     append [8]          ------------>
 *     syncs 8                            syncs 8
 *     pledge 8            ------------>  commits 8, and answers its client
 *     commits 8           <------------  accepted 8
 *
 * B may thus be ahead of A. So a read must wait for all that A has pledged (reads.ts).
 */
import { majorityOf } from "./membership.ts";
import type { Follower, Leader, Node } from "./node.ts";
import type { MemberId } from "./types.ts";

/** What the leader may pledge to a follower, or 0. */
export function pledgeFor({ id, log }: Node, leader: Leader, to: MemberId): number {
  const { configuration, changePending, durableIndex } = log;
  const { voters } = configuration;
  const areMajority = majorityOf(configuration) === 2 && voters.includes(id) && voters.includes(to);
  return areMajority && !changePending && durableIndex >= leader.openingIndex ? durableIndex : 0;
}

export function commitPledged({ log, term }: Node, role: Follower): void {
  const index = Math.min(role.pledgedIndex, role.agreedIndex, log.durableIndex);
  // As for the leader, an entry of an earlier term is not safe just because a majority holds it.
  if (log.termAt(index) === term) log.commitTo(index);
}
