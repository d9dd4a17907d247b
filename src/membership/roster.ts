// Who is in the cluster. The roster travels in Raft's configuration, so a member knows a new
// peer's address from the moment that the peer counts.
import { createHash } from "node:crypto";
import { packToKeep, unpackCopies } from "../base/packing.ts";
import { asId, asList, asText } from "../raft/codec.ts";
import type { Configuration, MemberId } from "../raft/types.ts";

export interface Seat {
  readonly id: MemberId;
  /** Known for the first members. A later one publishes its name when it starts. */
  readonly name: string;
  readonly peerUrls: readonly string[];
  readonly isLearner: boolean;
}

export interface Roster {
  /** In order of ID. */
  readonly seats: readonly Seat[];
  /** These IDs are never used again. */
  readonly removed: readonly MemberId[];
}

export const formatId = (id: bigint): string => id.toString(16);

export const seatOf = (roster: Roster, id: MemberId): Seat | undefined =>
  roster.seats.find((seat) => seat.id === id);

export function toConfiguration({ seats, removed }: Roster): Configuration {
  const sorted = seats.toSorted((a, b) => (a.id < b.id ? -1 : 1));
  const addresses = sorted.map(({ id, name, peerUrls }) => [id, name, peerUrls]);
  return {
    voters: sorted.filter((seat) => !seat.isLearner).map((seat) => seat.id),
    learners: sorted.filter((seat) => seat.isLearner).map((seat) => seat.id),
    context: packToKeep([addresses, removed]),
  };
}

const rosters = new WeakMap<Configuration, Roster>();

export function toRoster(configuration: Configuration): Roster {
  let roster = rosters.get(configuration);
  if (roster === undefined) rosters.set(configuration, (roster = unpackRoster(configuration)));
  return roster;
}

function unpackRoster({ learners, context }: Configuration): Roster {
  const [addresses, removed] = asList(unpackCopies(context));
  const seats = asList(addresses)
    .map(asList)
    .map(([id, name, peerUrls]) => ({
      id: asId(id),
      name: asText(name),
      peerUrls: asList(peerUrls).map(asText),
      isLearner: learners.includes(asId(id)),
    }));
  return { seats, removed: asList(removed).map(asId) };
}

const hashToId = (input: string | Buffer): bigint =>
  createHash("sha1").update(input).digest().readBigUInt64BE();

/** The ID that etcd would give. `salt` is the cluster token, or a random number for a later member. */
export function memberIdFor(peerUrls: readonly string[], salt: string): MemberId {
  return hashToId(peerUrls.toSorted().join("") + salt);
}

export interface Founder {
  readonly name: string;
  readonly peerUrls: readonly string[];
}

/** The first roster and the cluster's ID, which every founder works out alike. */
export function found(founders: readonly Founder[], token: string): [Roster, clusterId: bigint] {
  const seats = founders.map(({ name, peerUrls }) => ({
    id: memberIdFor(peerUrls, token),
    name,
    peerUrls: peerUrls.toSorted(),
    isLearner: false,
  }));
  const ids = seats.map(({ id }) => formatId(id).padStart(16, "0")).sort();
  return [{ seats, removed: [] }, hashToId(Buffer.from(ids.join(""), "hex"))];
}
