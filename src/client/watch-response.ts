// Events are too frequent for the general codec, which builds each message twice.
import { readKeyValue } from "../wire/key-value.ts";
import type { KeyValue } from "../wire/key-value.ts";
import { EventType } from "../wire/messages.ts";
import { BYTES, FieldReader, VARINT, tag } from "../wire/protobuf.ts";
import type { Header } from "./values.ts";

export interface WireEvent {
  readonly isDeletion: boolean;
  readonly kv: KeyValue;
  readonly previous: KeyValue | undefined;
}

export interface WatchResponse {
  header: Header;
  /** Members count these up from 0. */
  watchId: number;
  created: boolean;
  canceled: boolean;
  compactRevision: number;
  cancelReason: string;
  fragment: boolean;
  events: WireEvent[];
}

export const NO_HEADER: Header = { clusterId: 0n, memberId: 0n, revision: 0, raftTerm: 0 };

export function decodeWatchResponse(bytes: Buffer): WatchResponse {
  const reader = new FieldReader(bytes);
  const response: WatchResponse = {
    header: NO_HEADER,
    watchId: 0,
    created: false,
    canceled: false,
    compactRevision: 0,
    cancelReason: "",
    fragment: false,
    events: [],
  };
  while (reader.before(bytes.length)) {
    const field = reader.uint32();
    if (field === tag(11, BYTES)) response.events.push(readEvent(reader, reader.limit()));
    else if (field === tag(1, BYTES)) response.header = readHeader(reader, reader.limit());
    else if (field === tag(2, VARINT)) response.watchId = reader.count();
    else if (field === tag(3, VARINT)) response.created = reader.bool();
    else if (field === tag(4, VARINT)) response.canceled = reader.bool();
    else if (field === tag(5, VARINT)) response.compactRevision = reader.count();
    else if (field === tag(6, BYTES)) response.cancelReason = reader.string();
    else if (field === tag(7, VARINT)) response.fragment = reader.bool();
    else reader.skipType(field & 7);
  }
  return response;
}

function readHeader(reader: FieldReader, end: number): Header {
  const header = { ...NO_HEADER };
  while (reader.before(end)) {
    const field = reader.uint32();
    if (field === tag(1, VARINT)) header.clusterId = BigInt.asUintN(64, reader.id());
    else if (field === tag(2, VARINT)) header.memberId = BigInt.asUintN(64, reader.id());
    else if (field === tag(3, VARINT)) header.revision = reader.count();
    else if (field === tag(4, VARINT)) header.raftTerm = reader.count();
    else reader.skipType(field & 7);
  }
  return header;
}

function readEvent(reader: FieldReader, end: number): WireEvent {
  let type: EventType = EventType.PUT;
  let kv: KeyValue | undefined;
  let previous: KeyValue | undefined;
  while (reader.before(end)) {
    const field = reader.uint32();
    if (field === tag(1, VARINT)) type = reader.int32();
    else if (field === tag(2, BYTES)) kv = readKeyValue(reader, reader.limit());
    else if (field === tag(3, BYTES)) previous = readKeyValue(reader, reader.limit());
    else reader.skipType(field & 7);
  }
  if (kv === undefined) throw new RangeError("an event has no key");
  return { isDeletion: type === EventType.DELETE, kv, previous };
}

/** What holding an event costs beyond its keys and values. */
const EVENT_OVERHEAD_BYTES = 300;

export function weightOf({ kv, previous }: WireEvent): number {
  const previousBytes = previous ? previous.key.length + previous.value.length : 0;
  return EVENT_OVERHEAD_BYTES + kv.key.length + kv.value.length + previousBytes;
}
