/**
 * Who counts. A configuration is an entry in the log, in force from the moment it is appended.
 *
 * Members learn of a change at different times, so two configurations are briefly in use at once.
 * That is safe if they differ by one voter, because then any majority of one overlaps any majority
 * of the other. Learners receive the log but never count.
 */
import { invariant } from "../base/invariant.ts";
import type { Log } from "./log.ts";
import type { Configuration, MemberId } from "./types.ts";

export function majorityOf({ voters }: Configuration): number {
  return Math.floor(voters.length / 2) + 1;
}

export function hasMajority(
  configuration: Configuration,
  agrees: (voter: MemberId) => boolean,
): boolean {
  let count = 0;
  for (const voter of configuration.voters) if (agrees(voter)) count++;
  return count >= majorityOf(configuration);
}

/** The highest index that a majority has reached. */
export function majorityIndex(
  configuration: Configuration,
  indexOf: (voter: MemberId) => number,
): number {
  let highest = 0;
  for (const voter of configuration.voters) {
    const index = indexOf(voter);
    if (index > highest && hasMajority(configuration, (it) => indexOf(it) >= index))
      highest = index;
  }
  return highest;
}

export function isSoleVoter({ voters }: Configuration, id: MemberId): boolean {
  return voters.length === 1 && voters[0] === id;
}

/**
 * The latest configuration and, while that is uncommitted, the one before it. A member on its way
 * out keeps a part until then: it should hear of its removal, and may hold the only copy of it.
 */
export function liveConfigurations(log: Log): Configuration[] {
  if (!log.changePending) return [log.configuration];
  return [log.configuration, log.previousConfiguration];
}

/**
 * A sole voter's change needs only its own disk: no later leader can do without its vote. Were the
 * second voter needed too, the change would wait for a member that cannot start until it commits.
 */
export function commitChangeIfAlone(log: Log, id: MemberId): void {
  const isDurable = log.changePending && log.changeIndex <= log.durableIndex;
  if (isDurable && isSoleVoter(log.previousConfiguration, id)) log.commitTo(log.changeIndex);
}

export function checkChange(from: Configuration, to: Configuration): void {
  const added = to.voters.filter((id) => !from.voters.includes(id));
  const removed = from.voters.filter((id) => !to.voters.includes(id));
  const members = [...to.voters, ...to.learners];
  invariant(added.length + removed.length <= 1, "a change adds or removes one voter at most");
  invariant(to.voters.length > 0, "a change leaves a voter");
  invariant(new Set(members).size === members.length, "a member has one part");
}
