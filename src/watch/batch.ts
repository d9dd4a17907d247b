// Turns changes into encoded events, once for all the watchers of a range that want the same ones.
import { partitionPoint } from "../base/search.ts";
import type { Work } from "../base/work.ts";
import { SLICE } from "../mvcc/store.ts";
import { EventType } from "../wire/messages.ts";
import { FieldWriter, countSize, nestedSize } from "../wire/protobuf.ts";

/** A response takes no further revision past this size. Clients refuse 4 MiB by default. */
export const RESPONSE_BYTES = 256 * 1024;
/** Previous versions are scattered, so each may cost a read from disk. */
const PREVIOUS_PER_SLICE = 128;

/** A set of the flags below: what a watcher asked to see. */
export type View = number;
export const NO_PUTS: View = 1;
export const NO_DELETES: View = 2;
export const WITH_PREVIOUS: View = 4;
const VIEWS = 8;

export interface Change {
  readonly modRevision: number;
  readonly isDeletion: boolean;
  /** The size of its encoded `KeyValue`. */
  readonly length: number;
}

export interface ChangeReader<C extends Change> {
  /** The put that `change` replaced, if there was one and it is not compacted. */
  previous(change: C): C | undefined;
  /** Copies its encoded `KeyValue`. */
  copy(change: C, target: Buffer, position: number): void;
}

/** The events of one response: whole revisions. */
export interface Parcel {
  /** The `events` field, cut between events. Only one large revision makes several chunks. */
  readonly chunks: readonly Buffer[];
  /** The position in the batch at which the next parcel starts. */
  readonly end: number;
}

interface Event<C> {
  readonly change: C;
  readonly previous: C | undefined;
  readonly size: number;
}

/** Every change to one range in a run of revisions. */
export class Batch<C extends Change = Change> {
  readonly changes: readonly C[];
  /** The last revision of the run, whether or not it changed this range. */
  readonly revision: number;

  readonly #reader: ChangeReader<C>;
  readonly #parcels = new Map<number, Parcel>();

  constructor(changes: readonly C[], revision: number, reader: ChangeReader<C>) {
    this.changes = changes;
    this.revision = revision;
    this.#reader = reader;
  }

  positionOf(cursor: number): number {
    return partitionPoint(this.changes, (change) => change.modRevision < cursor);
  }

  /** The cursor of a watcher that has taken every change before `position`. */
  cursorAt(position: number): number {
    return this.changes[position]?.modRevision ?? this.revision + 1;
  }

  *parcel(view: View, position: number): Work<Parcel> {
    const name = position * VIEWS + view;
    let parcel = this.#parcels.get(name);
    if (parcel === undefined) this.#parcels.set(name, (parcel = yield* this.#pack(view, position)));
    return parcel;
  }

  *#pack(view: View, start: number): Work<Parcel> {
    const chunks: Buffer[] = [];
    let events: Event<C>[] = [];
    let bytes = 0;
    // Where the revision at hand began, in `changes` and in `events`.
    let revisionStart = start;
    let earlierEvents = 0;
    let end = start;
    for (; end < this.changes.length; end++) {
      if ((end - start + 1) % SLICE === 0) yield;
      const change = this.changes[end]!;
      if (change.modRevision !== this.changes[revisionStart]!.modRevision) {
        if (chunks.length > 0) break;
        revisionStart = end;
        earlierEvents = events.length;
      }
      if (view & (change.isDeletion ? NO_DELETES : NO_PUTS)) continue;
      const event = eventOf(
        change,
        view & WITH_PREVIOUS ? this.#reader.previous(change) : undefined,
      );
      if (bytes > 0 && bytes + event.size > RESPONSE_BYTES) {
        if (earlierEvents > 0) {
          // This revision goes in the next response.
          events.length = earlierEvents;
          end = revisionStart;
          break;
        }
        chunks.push(yield* this.#encode(events));
        events = [];
        bytes = 0;
        yield;
      }
      events.push(event);
      bytes += event.size;
    }
    if (events.length > 0) chunks.push(yield* this.#encode(events));
    return { chunks, end };
  }

  /** An event is field 11 of a `WatchResponse`. Its own are type (1), kv (2) and prev_kv (3). */
  *#encode(events: readonly Event<C>[]): Work<Buffer> {
    const bytes = events.reduce((sum, { size }) => sum + nestedSize(size), 0);
    const writer = new FieldWriter(Buffer.allocUnsafe(bytes));
    let previousRead = 0;
    for (const { change, previous, size } of events) {
      writer.nested(11, size).count(1, typeOf(change));
      this.#splice(2, change, writer);
      if (previous === undefined) continue;
      this.#splice(3, previous, writer);
      if (++previousRead % PREVIOUS_PER_SLICE === 0) yield;
    }
    return writer.buffer;
  }

  #splice(field: number, change: C, writer: FieldWriter): void {
    this.#reader.copy(change, writer.buffer, writer.nested(field, change.length).position);
    writer.position += change.length;
  }
}

function typeOf(change: Change): EventType {
  return change.isDeletion ? EventType.DELETE : EventType.PUT;
}

function eventOf<C extends Change>(change: C, previous: C | undefined): Event<C> {
  const previousSize = previous === undefined ? 0 : nestedSize(previous.length);
  const size = countSize(typeOf(change)) + nestedSize(change.length) + previousSize;
  return { change, previous, size };
}
