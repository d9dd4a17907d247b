// The rules for changing the roster. Only the leader runs them, on its latest roster.
import { unreachable } from "../base/invariant.ts";
import { asFlag, asId, asList, asText, malformed } from "../raft/codec.ts";
import type { MemberId } from "../raft/types.ts";
import { etcdError } from "../wire/errors.ts";
import { seatOf } from "./roster.ts";
import type { Roster, Seat } from "./roster.ts";

export interface RosterChange {
  readonly kind: (typeof KINDS)[number];
  readonly id: MemberId;
  /** For "add" and "update". */
  readonly peerUrls: readonly string[];
  /** For "add". */
  readonly isLearner: boolean;
}

const KINDS = ["add", "remove", "update", "promote"] as const;

/** What the leader knows of its members. */
export interface ChangeFacts {
  readonly maxLearners: number;
  /** Whether to refuse a change that would leave the cluster without a working majority. */
  readonly isStrict: boolean;
  hasStarted(id: MemberId): boolean;
  isReachable(id: MemberId): boolean;
  hasCaughtUp(id: MemberId): boolean;
}

export function packChange({ kind, id, peerUrls, isLearner }: RosterChange): unknown[] {
  return [kind, id, peerUrls, isLearner];
}

export function unpackChange(fields: unknown): RosterChange {
  const [name, id, peerUrls, isLearner] = asList(fields);
  const kind = KINDS.find((each) => each === name);
  if (kind === undefined) throw malformed("a known change of members");
  return {
    kind,
    id: asId(id),
    peerUrls: asList(peerUrls).map(asText),
    isLearner: asFlag(isLearner),
  };
}

/** The roster after the change. A refusal is one of etcd's errors. */
export function changeRoster(roster: Roster, change: RosterChange, facts: ChangeFacts): Roster {
  const { kind, id, peerUrls, isLearner } = change;
  const seat = seatOf(roster, id);
  const others = roster.seats.filter((each) => each !== seat);
  const withSeat = (changed: Seat): Roster => ({ ...roster, seats: [...others, changed] });
  if (others.some((other) => other.peerUrls.some((url) => peerUrls.includes(url)))) {
    throw etcdError("peerUrlExists");
  }
  if (kind === "add") {
    if (seat !== undefined || roster.removed.includes(id)) throw etcdError("memberExists");
    const learners = others.filter((other) => other.isLearner).length;
    if (isLearner && learners >= facts.maxLearners) throw etcdError("tooManyLearners");
    const next = withSeat({ id, name: "", peerUrls, isLearner });
    // One member cannot grow without a moment in which it needs the newcomer.
    return isLearner || votersOf(roster).length === 1 ? next : keepingQuorum(next, facts);
  }
  if (seat === undefined) throw etcdError("memberNotFound");
  switch (kind) {
    case "update":
      return withSeat({ ...seat, peerUrls });
    case "promote":
      if (!seat.isLearner) throw etcdError("memberNotLearner");
      if (!facts.hasCaughtUp(id)) throw etcdError("learnerNotReady");
      return keepingQuorum(withSeat({ ...seat, isLearner: false }), facts);
    case "remove": {
      const next = { seats: others, removed: [...roster.removed, id] };
      if (votersOf(next).length === 0) throw etcdError("notEnoughStartedMembers");
      return seat.isLearner ? next : keepingQuorum(next, facts);
    }
    default:
      return unreachable(kind);
  }
}

function votersOf(roster: Roster): MemberId[] {
  return roster.seats.filter((seat) => !seat.isLearner).map((seat) => seat.id);
}

function keepingQuorum(roster: Roster, facts: ChangeFacts): Roster {
  const voters = votersOf(roster);
  const most = (test: (id: MemberId) => boolean): boolean =>
    !facts.isStrict || voters.filter(test).length * 2 > voters.length;
  if (!most((id) => facts.hasStarted(id))) throw etcdError("notEnoughStartedMembers");
  if (!most((id) => facts.isReachable(id))) throw etcdError("unhealthy");
  return roster;
}
