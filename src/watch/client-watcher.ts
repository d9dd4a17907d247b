import { sizeOfAll } from "../base/bytes.ts";
import type { Work } from "../base/work.ts";
import type { KeyRange } from "../wire/keys.ts";
import { FilterType } from "../wire/messages.ts";
import type { WatchCreateRequest } from "../wire/messages.ts";
import { FieldWriter, idSize } from "../wire/protobuf.ts";
import { NO_DELETES, NO_PUTS, WITH_PREVIOUS } from "./batch.ts";
import type { Batch, View } from "./batch.ts";
import type { Notice, Outbox } from "./outbox.ts";
import type { Watcher } from "./watcher.ts";

const TOO_LARGE = "etcdserver: the events of one revision exceed 2 GiB; watch with fragment set";

/** What a watcher needs of its stream. */
export interface WatcherHome {
  readonly outbox: Outbox;
  readonly fragmentBytes: number;
  /** Ends the watcher, and tells the client. */
  cancel(watcher: ClientWatcher, why: Notice): void;
}

/** A watcher that a client created. It turns batches into that client's responses. */
export class ClientWatcher implements Watcher {
  readonly id: bigint;
  readonly range: KeyRange;
  readonly outlet: Outbox;
  cursor: number;
  isCanceled = false;
  /** It has sent no events since this was last set. */
  isQuiet = true;

  readonly #home: WatcherHome;
  readonly #idField: Buffer;
  readonly #view: View;
  readonly #responseLimit: number;

  constructor(
    home: WatcherHome,
    id: bigint,
    range: KeyRange,
    cursor: number,
    { filters, prevKv, fragment }: WatchCreateRequest,
  ) {
    this.id = id;
    this.range = range;
    this.outlet = home.outbox;
    this.cursor = cursor;
    this.#home = home;
    this.#idField = new FieldWriter(Buffer.alloc(idSize(id))).id(2, id).buffer;
    this.#view =
      (filters.includes(FilterType.NOPUT) ? NO_PUTS : 0) |
      (filters.includes(FilterType.NODELETE) ? NO_DELETES : 0) |
      (prevKv ? WITH_PREVIOUS : 0);
    this.#responseLimit = fragment ? home.fragmentBytes : Infinity;
  }

  *take(batch: Batch): Work<number> {
    let bytes = 0;
    let position = batch.positionOf(this.cursor);
    if (position === batch.changes.length) return 0;
    this.cursor = batch.cursorAt(position);
    while (position < batch.changes.length && !this.outlet.isFull && !this.isCanceled) {
      const { chunks, end } = yield* batch.parcel(this.#view, position);
      if (this.isCanceled) break;
      position = end;
      this.cursor = batch.cursorAt(end);
      if (chunks.length === 0) continue;
      this.isQuiet = false;
      bytes += sizeOfAll(chunks);
      // Some clients resume from the header, so it names the last revision that is covered.
      if (!this.outlet.events(this.cursor - 1, this.#idField, chunks, this.#responseLimit)) {
        this.#home.cancel(this, { cancelReason: TOO_LARGE });
      }
    }
    return bytes;
  }

  onCompacted(compactRevision: number): void {
    this.#home.cancel(this, { compactRevision });
  }
}
