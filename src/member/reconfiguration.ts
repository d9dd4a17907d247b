import { changeRoster } from "../membership/changes.ts";
import type { RosterChange } from "../membership/changes.ts";
import { seatOf, toConfiguration, toRoster } from "../membership/roster.ts";
import type { Raft } from "../raft/raft.ts";
import type { Configuration, MemberId } from "../raft/types.ts";
import type { Applier } from "./applier.ts";
import type { MemberOptions } from "./environment.ts";

/** A learner may be promoted once it has this share of the log, as in etcd. */
const CAUGHT_UP_SHARE = 0.9;

export interface LeaderView {
  readonly raft: Raft;
  readonly applier: Applier;
  readonly options: MemberOptions;
  readonly linked: ReadonlySet<MemberId>;
}

/** Judges a change of members by what the leader knows. Undefined if it is too early to tell. */
export function reconfigure(
  change: RosterChange,
  { raft, applier, options, linked }: LeaderView,
): Configuration | undefined {
  const { state } = applier;
  if (state === undefined || !raft.canReconfigure) return undefined;
  const roster = toRoster(raft.configuration);
  const changed = changeRoster(roster, change, {
    maxLearners: options.maxLearners,
    isStrict: options.strictReconfigCheck,
    hasStarted: (id) => state.directory.get(id) !== undefined || !!seatOf(roster, id)?.name,
    isReachable: (id) => id === raft.id || linked.has(id),
    hasCaughtUp: (id) => (raft.matchOf(id) ?? 0) >= raft.lastIndex * CAUGHT_UP_SHARE,
  });
  return toConfiguration(changed);
}
