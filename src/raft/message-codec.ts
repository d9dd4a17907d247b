/** Messages as they travel between members. Like all that codec.ts unpacks, each is checked. */
import { unreachable } from "../base/invariant.ts";
import {
  asBytes,
  asCount,
  asFlag,
  asId,
  asList,
  malformed,
  packConfiguration,
  unpackConfiguration,
} from "./codec.ts";
import type { Message } from "./messages.ts";
import type { Entry, EntryId } from "./types.ts";

/** A kind's place in this list is its number on the wire: add new ones at the end, up to 32. */
const KINDS = [
  "append",
  "accepted",
  "rejected",
  "preVote",
  "preVoteGranted",
  "vote",
  "voteGranted",
  "newerTerm",
  "campaignNow",
  "read",
  "readIndex",
] as const satisfies readonly Message["kind"][];

type Keep = (data: Buffer) => Buffer;

export function packMessage(message: Message): unknown[] {
  return [KINDS.indexOf(message.kind), message.term, ...packBody(message)];
}

function packBody(message: Message): unknown[] {
  switch (message.kind) {
    case "append": {
      const { prev, entries, commitIndex, round, urgent, pledgedIndex } = message;
      return [
        prev.index,
        prev.term,
        entries.map(packEntry),
        commitIndex,
        round,
        urgent,
        pledgedIndex,
      ];
    }
    case "accepted":
      return [message.index, message.round];
    case "rejected":
      return [message.index, message.hint.index, message.hint.term, message.round];
    case "preVote":
      return [message.last.index, message.last.term];
    case "vote":
      return [message.last.index, message.last.term, message.transfer];
    case "read":
      return [message.id];
    case "readIndex":
      return [message.id, message.index];
    case "preVoteGranted":
    case "voteGranted":
    case "newerTerm":
    case "campaignNow":
      return [];
    default:
      return unreachable(message);
  }
}

/** `keep` may swap an entry's data for a copy. */
export function unpackMessage(fields: unknown, keep: Keep = (data) => data): Message {
  const list = asList(fields);
  const kind = KINDS[asCount(list[0])];
  if (kind === undefined) throw malformed("a known kind of message");
  const term = asCount(list[1]);
  const body = list.slice(2);
  switch (kind) {
    case "append": {
      const prev = unpackEntryId(body[0], body[1]);
      return {
        kind,
        term,
        prev,
        entries: unpackEntries(body[2], prev, term, keep),
        commitIndex: asCount(body[3]),
        round: asCount(body[4]),
        urgent: asFlag(body[5]),
        pledgedIndex: asCount(body[6]),
      };
    }
    case "accepted":
      return { kind, term, index: asCount(body[0]), round: asCount(body[1]) };
    case "rejected": {
      const hint = unpackEntryId(body[1], body[2]);
      return { kind, term, index: asCount(body[0]), hint, round: asCount(body[3]) };
    }
    case "preVote":
      return { kind, term, last: unpackEntryId(body[0], body[1]) };
    case "vote":
      return { kind, term, last: unpackEntryId(body[0], body[1]), transfer: asFlag(body[2]) };
    case "read":
      return { kind, term, id: asId(body[0]) };
    case "readIndex":
      return { kind, term, id: asId(body[0]), index: asCount(body[1]) };
    case "preVoteGranted":
    case "voteGranted":
    case "newerTerm":
    case "campaignNow":
      return { kind, term };
    default:
      return unreachable(kind);
  }
}

function unpackEntryId(index: unknown, term: unknown): EntryId {
  return { index: asCount(index), term: asCount(term) };
}

/** Indexes are left out: they follow from `prev`, and so cannot have gaps. */
function packEntry({ term, data, configuration }: Entry): unknown[] {
  return configuration ? [term, data, packConfiguration(configuration)] : [term, data];
}

function unpackEntries(fields: unknown, prev: EntryId, leaderTerm: number, keep: Keep): Entry[] {
  let { index, term } = prev;
  return asList(fields).map((packed) => {
    const [packedTerm, data, configuration] = asList(packed);
    const earlierTerm = term;
    term = asCount(packedTerm);
    if (term < earlierTerm || term > leaderTerm) throw malformed("terms in order");
    const entry = { index: ++index, term, data: keep(asBytes(data)) };
    if (configuration === undefined) return entry;
    return { ...entry, configuration: unpackConfiguration(configuration) };
  });
}
