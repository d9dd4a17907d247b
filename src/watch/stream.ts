// One client's Watch call: its requests, and the watchers that they create.
import { perform } from "../base/work.ts";
import type { Work } from "../base/work.ts";
import { Code, etcdError } from "../wire/errors.ts";
import type { EtcdError } from "../wire/errors.ts";
import { MESSAGE_SLACK_BYTES } from "../wire/frame.ts";
import type { Headers } from "../wire/header.ts";
import { watchedRange } from "../wire/keys.ts";
import type { KeyRange } from "../wire/keys.ts";
import type { WatchCreateRequest, WatchRequest } from "../wire/messages.ts";
import { codecs } from "../wire/schema.ts";
import { ClientWatcher } from "./client-watcher.ts";
import type { WatcherHome } from "./client-watcher.ts";
import { Outbox } from "./outbox.ts";
import type { Notice, Send } from "./outbox.ts";
import { NO_WATCH_ID, Progress } from "./progress.ts";
import type { ProgressOptions } from "./progress.ts";

export const MAX_STREAM_WATCHERS = 500_000;
/** For the requests that wait while the source cannot serve. Past it, the stream ends. */
export const MAX_WAITING_BYTES = 64 * 1024 * 1024;
/** The memory that a waiting request takes beyond its own bytes. */
const WAITING_OVERHEAD_BYTES = 256;
const WATCHERS_PER_SLICE = 256;

export interface StreamOptions extends ProgressOptions {
  readonly headers: Headers;
  readonly maxRequestBytes: number;
  readonly send: Send;
  /** Why this client may not watch the range, if it may not. */
  readonly objectTo?: (range: KeyRange) => EtcdError | undefined;
}

export class WatchStream implements WatcherHome {
  readonly outbox: Outbox;
  readonly fragmentBytes: number;

  readonly #options: StreamOptions;
  readonly #watchers = new Map<bigint, ClientWatcher>();
  readonly #progress: Progress;
  #nextId = 0n;
  #waiting: WatchRequest[] = [];
  #waitingBytes = 0;

  constructor(options: StreamOptions) {
    this.#options = options;
    this.outbox = new Outbox(options.send, options.headers);
    this.fragmentBytes = options.maxRequestBytes + MESSAGE_SLACK_BYTES;
    this.#progress = new Progress(options, this.outbox, this.#watchers);
  }

  /** The range of one of its watchers, if it has any. */
  get someRange(): KeyRange | undefined {
    const [watcher] = this.#watchers.values();
    return watcher?.range;
  }

  onRequest(bytes: Buffer): void {
    const request = codecs.WatchRequest.decode(bytes);
    const { source } = this.#options;
    const { revision } = source;
    if (revision !== undefined && this.#waiting.length === 0) {
      this.#handle(request, revision);
      return;
    }
    this.#waitingBytes += WAITING_OVERHEAD_BYTES + bytes.length;
    if (this.#waitingBytes > MAX_WAITING_BYTES) throw etcdError("tooManyRequests");
    if (this.#waiting.push(request) === 1) source.afterAdvance(() => this.#handleWaiting());
  }

  onDrain(): void {
    this.outbox.drain();
    this.#options.source.resume(this.outbox);
    this.#progress.sendWhatIsOwed();
  }

  onClose(): void {
    this.#waiting = [];
    this.#progress.close();
    for (const watcher of this.#watchers.values()) watcher.isCanceled = true;
    void perform(this.#removeAll(), this.#options.clock);
  }

  /** Sends the periodic progress notices now. A proxy keeps step with its cluster this way. */
  endProgressInterval(): void {
    this.#progress.endInterval();
  }

  /** Ends the watchers that `objectTo` now objects to. If that was all of them, returns why. */
  review(): EtcdError | undefined {
    let objection: EtcdError | undefined;
    for (const watcher of this.#watchers.values()) {
      objection = this.#options.objectTo?.(watcher.range);
      if (objection !== undefined) this.cancel(watcher, { cancelReason: asReason(objection) });
    }
    return this.#watchers.size === 0 ? objection : undefined;
  }

  cancel(watcher: ClientWatcher, why: Notice): void {
    if (watcher.isCanceled) return;
    const { source } = this.#options;
    const revision = why.compactRevision === undefined ? (source.revision ?? 0) : 0;
    watcher.isCanceled = true;
    this.#watchers.delete(watcher.id);
    this.#progress.remove(watcher);
    source.remove(watcher);
    this.outbox.notice(revision, { watchId: watcher.id, canceled: true, ...why });
  }

  #handle(request: WatchRequest, revision: number): void {
    if (request.createRequest) {
      this.#create(request.createRequest, revision);
    } else if (request.cancelRequest) {
      const watcher = this.#watchers.get(request.cancelRequest.watchId);
      if (watcher !== undefined) this.cancel(watcher, {});
    } else if (request.progressRequest) {
      this.#progress.request(revision);
    }
  }

  #handleWaiting(): void {
    const { source } = this.#options;
    const { revision } = source;
    if (revision === undefined) return source.afterAdvance(() => this.#handleWaiting());
    for (const request of this.#waiting.splice(0)) this.#handle(request, revision);
    this.#waitingBytes = 0;
  }

  #create(request: WatchCreateRequest, revision: number): void {
    const range = watchedRange(request);
    const cancelReason = this.#refusal(request, range);
    if (cancelReason !== undefined) {
      const watchId = NO_WATCH_ID;
      this.outbox.notice(revision, { watchId, created: true, canceled: true, cancelReason });
      return;
    }
    const id = request.watchId || this.#freeId();
    const cursor = Number(request.startRevision) || revision + 1;
    const watcher = new ClientWatcher(this, id, range, cursor, request);
    this.#watchers.set(id, watcher);
    if (request.progressNotify) this.#progress.addPeriodic(watcher);
    this.#options.source.add(watcher);
    this.outbox.notice(revision, { watchId: id, created: true });
  }

  #refusal(request: WatchCreateRequest, range: KeyRange): string | undefined {
    if (request.startRevision < 0n) return etcdError("compacted").message;
    const objection = this.#options.objectTo?.(range);
    if (objection !== undefined) return asReason(objection);
    if (range.end !== undefined && range.start >= range.end) return "mvcc: watcher range is empty";
    if (request.watchId !== 0n && this.#watchers.has(request.watchId)) {
      return "mvcc: duplicate watch ID provided on the WatchStream";
    }
    if (this.#watchers.size >= MAX_STREAM_WATCHERS) {
      return `etcdserver: too many watchers on this stream (the limit is ${MAX_STREAM_WATCHERS})`;
    }
    if (this.#options.source.hasRoomFor(range)) return undefined;
    return "etcdserver: too many watchers on this server, or their keys are too long";
  }

  #freeId(): bigint {
    while (this.#watchers.has(this.#nextId)) this.#nextId++;
    return this.#nextId++;
  }

  *#removeAll(): Work<void> {
    let removed = 0;
    for (const watcher of this.#watchers.values()) {
      this.#options.source.remove(watcher);
      if (++removed % WATCHERS_PER_SLICE === 0) yield;
    }
    this.#watchers.clear();
  }
}

/** Go clients match the reason against the way that gRPC prints an error. */
function asReason({ code, message }: EtcdError): string {
  return `rpc error: code = ${Code[code]} desc = ${message}`;
}
