// What members send over their links. A frame is a msgpack list of messages: Raft's, and these.
import { MiB, ownCopy } from "../base/bytes.ts";
import { packForNow, unpackViews } from "../base/packing.ts";
import { packChange, unpackChange } from "../membership/changes.ts";
import type { RosterChange } from "../membership/changes.ts";
import { toRoster } from "../membership/roster.ts";
import { asBytes, asCount, asFlag, asId, asList, asText, malformed } from "../raft/codec.ts";
import { packMessage, unpackMessage } from "../raft/message-codec.ts";
import type { Message } from "../raft/messages.ts";
import { EtcdError } from "../wire/errors.ts";
import { decodeBatch } from "./entries.ts";
import type { BatchId } from "./entries.ts";
import { PeerError } from "./peer-network.ts";

/** Asks the leader of `term`, and no other, to append a batch. */
export interface Propose extends BatchId {
  readonly kind: "propose";
  readonly term: number;
  readonly data: Buffer;
  readonly change: RosterChange | undefined;
}

/** The batch will never be appended. With no error, its commands may be proposed again. */
export interface Refuse extends BatchId {
  readonly kind: "refuse";
  readonly error: EtcdError | undefined;
}

/** Tells a follower that is behind the log to fetch the leader's state. */
export interface FetchState {
  readonly kind: "fetchState";
  readonly term: number;
  /** A follower that has committed this much needs none after all. */
  readonly index: number;
  /** The leader's own. The follower may be too far behind to have heard of that member. */
  readonly peerUrls: readonly string[];
}

export type PeerMessage =
  | Message
  | Propose
  | Refuse
  | FetchState
  | { readonly kind: "stateFetched"; readonly ok: boolean }
  | { readonly kind: "askDigest"; readonly index: number }
  | { readonly kind: "digest"; readonly index: number; readonly digest: number };

// Raft's kinds have the numbers below these.
const PROPOSE = 32;
const REFUSE = 33;
const FETCH_STATE = 34;
const STATE_FETCHED = 35;
const ASK_DIGEST = 36;
const DIGEST = 37;

/** A frame ends with the message that takes it past this size. */
const FRAME_BYTES = MiB;

/** `send` must copy each frame at once. */
export function encodeFrames(
  messages: readonly PeerMessage[],
  send: (frame: Buffer) => void,
): void {
  let packed: unknown[] = [];
  let bytes = 0;
  for (const message of messages) {
    packed.push(pack(message));
    if (message.kind === "propose") bytes += message.data.length;
    if (message.kind === "append") for (const { data } of message.entries) bytes += data.length;
    if (bytes < FRAME_BYTES) continue;
    send(packForNow(packed));
    packed = [];
    bytes = 0;
  }
  if (packed.length > 0) send(packForNow(packed));
}

export function decodeFrame(frame: Buffer): PeerMessage[] {
  return fromPeer(frame, (fields) => fields.map(unpack));
}

/** Reads a msgpack list that a peer sent. Whatever is wrong with it is a `PeerError`. */
export function fromPeer<T>(bytes: Buffer, read: (fields: readonly unknown[]) => T): T {
  try {
    return read(asList(unpackViews(bytes)));
  } catch (error) {
    throw new PeerError(`a peer sent a malformed message: ${String(error)}`);
  }
}

function pack(message: PeerMessage): unknown[] {
  switch (message.kind) {
    case "propose": {
      const { term, session, sequence, data, change } = message;
      return [PROPOSE, term, session, sequence, data, change && packChange(change)];
    }
    case "refuse": {
      const { session, sequence, error } = message;
      return [REFUSE, session, sequence, error?.code, error?.message];
    }
    case "fetchState":
      return [FETCH_STATE, message.term, message.index, message.peerUrls];
    case "stateFetched":
      return [STATE_FETCHED, message.ok];
    case "askDigest":
      return [ASK_DIGEST, message.index];
    case "digest":
      return [DIGEST, message.index, message.digest];
    default:
      return packMessage(message);
  }
}

function unpack(packed: unknown): PeerMessage {
  const [kind, a, b, c, d, e] = asList(packed);
  switch (kind) {
    case PROPOSE: {
      const data = keepable(asBytes(d));
      // Once in the log, a batch that cannot be decoded would stop every member, at every start.
      const { session, sequence } = decodeBatch(data);
      if (session !== b || sequence !== c) throw malformed("a batch with the ID that it came with");
      const change = e === undefined ? undefined : unpackChange(e);
      return { kind: "propose", term: asCount(a), session, sequence, data, change };
    }
    case REFUSE: {
      const error = c === undefined ? undefined : new EtcdError(asCount(c), asText(d));
      return { kind: "refuse", session: asId(a), sequence: asCount(b), error };
    }
    case FETCH_STATE:
      return {
        kind: "fetchState",
        term: asCount(a),
        index: asCount(b),
        peerUrls: asList(c).map(asText),
      };
    case STATE_FETCHED:
      return { kind: "stateFetched", ok: asFlag(a) };
    case ASK_DIGEST:
      return { kind: "askDigest", index: asCount(a) };
    case DIGEST:
      return { kind: "digest", index: asCount(a), digest: asCount(b) };
    default: {
      const message = unpackMessage(packed, keepable);
      if (message.kind !== "append") return message;
      for (const { configuration } of message.entries) if (configuration) toRoster(configuration);
      return message;
    }
  }
}

/** Entries stay in memory for long, so a small one must not be a view of a larger buffer. */
function keepable(data: Buffer): Buffer {
  return data.length * 2 < data.buffer.byteLength && data.length < 16_384 ? ownCopy(data) : data;
}
