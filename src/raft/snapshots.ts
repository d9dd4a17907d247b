/**
 * The log cannot grow forever, so it is trimmed behind the state on disk. A follower that needs
 * trimmed entries gets a copy of that state instead. The copy travels outside Raft, which only
 * says who needs one and whether to install it.
 */
import type { Log } from "./log.ts";
import type { Follower, Node } from "./node.ts";
import type { Retention } from "./options.ts";
import type { Progress } from "./progress.ts";
import type { Checkpoint } from "./types.ts";

export function trim(node: Node, stateIndex: number, keep: Retention): Checkpoint {
  const { log, role } = node;
  // Until the snapshot has replaced the state on disk, that state needs the old log.
  if (log.replacedBase) return log.replacedBase;
  const covered = Math.min(stateIndex, log.deliveredIndex);
  if (covered <= log.base.index) return log.base;

  let through = cutThatKeeps(log, covered, keep.marginBytes);
  for (const follower of role.kind === "leader" ? role.followers.values() : []) {
    // Trimming past a snapshot in transit would call for another as soon as it is installed.
    if (!follower.responsive && follower.flow.kind !== "snapshot") continue;
    const furthest = cutThatKeeps(log, covered, keep.laggardBytes);
    through = Math.min(through, Math.max(follower.match, furthest));
  }
  log.trimThrough(through);
  return log.base;
}

/** The lowest base that keeps no more than `bytes` of the entries up to `end`. */
function cutThatKeeps(log: Log, end: number, bytes: number): number {
  const tooLow = log.lastWhere((index) => log.bytesBetween(index, end) > bytes);
  return tooLow === undefined ? log.base.index : tooLow + 1;
}

/**
 * The follower's acknowledgement ends the snapshot state. Failing that, a probe does: late enough
 * for a delivered snapshot to be installed, or for failures not to spin.
 */
export function onSnapshotSent(node: Node, { flow }: Progress, ok: boolean): void {
  if (flow.kind === "snapshot") flow.ticksLeft = ok ? node.electionTicks : node.heartbeatTicks;
}

export function tickSnapshot(follower: Progress): void {
  const { flow } = follower;
  if (flow.kind !== "snapshot" || flow.ticksLeft === undefined || --flow.ticksLeft > 0) return;
  follower.probeFrom(follower.next, { held: true });
  follower.heartbeatDue = true;
}

export function onSnapshot(node: Node, role: Follower, at: Checkpoint): boolean {
  const { log } = node;
  // The state is swapped in before the next write. It must not get ahead of the term on disk.
  if (log.restarting || !node.ballotDurable) return false;
  // If the log holds that entry, a restart would drop later ones that we have acknowledged.
  const needed = at.index > log.commitIndex && !log.holds(at);
  if (needed) log.restartAt(at);
  else log.commitTo(at.index);
  role.agreedIndex = needed ? at.index : Math.max(role.agreedIndex, at.index);
  role.replyDue ||= !needed;
  return needed;
}
