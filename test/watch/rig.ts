import type { Conversation } from "../../src/api/service.ts";
import { watchHandler } from "../../src/api/watch.ts";
import type { DamageError } from "../../src/backend/database.ts";
import type { PageOptions } from "../../src/backend/pages.ts";
import { WatchableStore } from "../../src/watch/watchable-store.ts";
import type { WatchCreateRequest, WatchRequest, WatchResponse } from "../../src/wire/messages.ts";
import { codecs } from "../../src/wire/schema.ts";
import type { Draft } from "../../src/wire/schema.ts";
import { StoreRig, bytes, headers } from "../mvcc/rig.ts";
import { ManualClock } from "../support/manual-clock.ts";

export const PROGRESS_INTERVAL_MS = 5000;
export const MAX_REQUEST_BYTES = 1536 * 1024;
export const EVERYTHING = { key: bytes("\0"), rangeEnd: bytes("\0") };

/** The client's end of a stream. It pushes back once `window` bytes are unread. */
export class FakeClient {
  readonly conversation: Conversation;
  unread: Buffer[] = [];
  unreadBytes = 0;
  onResponse: (response: Buffer) => void = () => {};

  constructor(
    rig: WatchRig,
    readonly window: number,
  ) {
    const send = (response: Buffer) => {
      this.unread.push(response);
      this.unreadBytes += response.length;
      this.onResponse(response);
      return !this.isBackedUp;
    };
    const call = { metadata: () => undefined, commonName: () => undefined, onCancel() {} };
    this.conversation = rig.handler.open({ send, end() {} }, call);
  }

  get isBackedUp() {
    return this.unreadBytes >= this.window;
  }

  request(request: Draft<WatchRequest>) {
    this.conversation.onRequest(codecs.WatchRequest.encode(request));
  }

  create(createRequest: Draft<WatchCreateRequest> = EVERYTHING) {
    this.request({ createRequest });
  }

  readBytes(): Buffer[] {
    const wasBackedUp = this.isBackedUp;
    const responses = this.unread.splice(0);
    this.unreadBytes = 0;
    if (wasBackedUp) this.conversation.onDrain();
    return responses;
  }

  read(): WatchResponse[] {
    return this.readBytes().map(codecs.WatchResponse.decode);
  }
}

export class WatchRig extends StoreRig {
  readonly clock = new ManualClock();
  readonly damage: DamageError[] = [];
  readonly watchable = new WatchableStore({
    clock: this.clock,
    onDamage: (error) => void this.damage.push(error),
  });
  readonly handler = watchHandler({
    access: { state: { auth: { isEnabled: false } } as never, authListeners: new Set() },
    watchable: this.watchable,
    headers,
    clock: this.clock,
    maxRequestBytes: MAX_REQUEST_BYTES,
    progressIntervalMs: PROGRESS_INTERVAL_MS,
    random: () => 0.5,
  });

  constructor(pages?: PageOptions) {
    super(pages);
    this.watchable.attach(this.store);
  }

  connect(window = Infinity) {
    return new FakeClient(this, window);
  }

  compact(revision: number) {
    this.watchable.notify();
    this.store.compact(revision);
  }

  /** Notifies, and lets the client read until nothing more comes. */
  readAll(client: FakeClient): WatchResponse[] {
    const responses: WatchResponse[] = [];
    this.watchable.notify();
    for (this.clock.settle(); client.unread.length > 0; this.clock.settle()) {
      for (const response of client.read()) responses.push(response);
    }
    return responses;
  }
}

/** A response in a few words, such as `0: put a@2, delete b@3 (3)`. */
export function told(response: WatchResponse): string {
  const { watchId, header, events, created, canceled, compactRevision, cancelReason } = response;
  const described = events.map(({ type, kv, prevKv }) => {
    const was = prevKv ? ` was ${prevKv.value.toString()}` : "";
    return `${type ? "delete" : "put"} ${kv?.key.toString()}@${kv?.modRevision}${was}`;
  });
  const words = [created && "created", canceled && "canceled", cancelReason, described.join(", ")];
  if (compactRevision !== 0n) words.push(`by compaction ${compactRevision}`);
  return `${watchId}: ${words.filter(Boolean).join(" ") || "progress"} (${header?.revision})`;
}
