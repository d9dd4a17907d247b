import type { Connection } from "../client/connection.ts";
import { call } from "../client/kv.ts";
import type { Identity } from "../client/login.ts";
import { ordersProgress } from "../client/watch-call.ts";
import { Watches } from "../client/watches.ts";
import type { Watcher } from "../watch/watcher.ts";
import { Code, EtcdError, etcdError } from "../wire/errors.ts";
import { keyBytes } from "../wire/keys.ts";
import type { Budget } from "./budget.ts";
import { Merger } from "./merger.ts";
import type { MergerListener } from "./merger.ts";
import type { SharedRange } from "./shared-range.ts";

/** One client's Watch call. */
export interface ScopeClient {
  readonly needsLeader: boolean;
  onNotice(): void;
  end(error: EtcdError): void;
}

export type FailureListener = MergerListener["onFailure"];

const TICK_MS = 500;
/** A member waits this long for a leader, by default, before it ends the streams that need one. */
const LEADERLESS_MS = 3000;
/** Progress keeps a quiet feed ahead of compaction, so that it can resume on another member. */
const TICKS_PER_PROGRESS = 10;
/** Notices that are closer together than this belong to one interval. */
const NOTICE_SPREAD_MS = 50;

/** The clients that show the same credentials. Only they share watches. */
export class Scope {
  readonly merger: Merger;
  readonly clients = new Set<ScopeClient>();
  /** By the outlet of each client's stream. */
  readonly failureListeners = new WeakMap<Watcher["outlet"], FailureListener>();

  readonly #connection: Connection;
  readonly #identity: Identity;
  readonly #timer: NodeJS.Timeout;
  #ticks = 0;
  #noticeAtMs = 0;
  #ordersProgress: Promise<boolean> | undefined;

  constructor(connection: Connection, identity: Identity, budget: Budget) {
    this.#connection = connection;
    this.#identity = identity;
    const [live, past] = [new Watches(connection, identity), new Watches(connection, identity)];
    this.merger = new Merger(live, past, budget, {
      onFailure: (watcher, error) => this.failureListeners.get(watcher.outlet)?.(watcher, error),
      onNotice: () => this.#onNotice(),
    });
    this.#timer = setInterval(() => this.#tick(), TICK_MS);
  }

  /** Asks the cluster if the range may be watched, and learns its revision. Gives the refusal. */
  async admit(shared: SharedRange): Promise<EtcdError | undefined> {
    const known = this.merger.revision;
    const verdict = await shared.check();
    if (verdict instanceof EtcdError) return verdict;
    if (verdict < known) await this.#checkForRestore(shared, known);
    this.merger.revision = Math.max(this.merger.revision, verdict);
    return undefined;
  }

  /** Whether the cluster's answers to progress requests can be relied on. */
  ordersProgress(): Promise<boolean> {
    const options = { identity: this.#identity };
    return (this.#ordersProgress ??= call(this.#connection, "Status", {}, options).then(
      ({ version }) => ordersProgress(version),
      () => {
        this.#ordersProgress = undefined;
        return true;
      },
    ));
  }

  close(): void {
    clearInterval(this.#timer);
  }

  /** A cluster that has gone back would look silent from here. A member that lags does no harm. */
  async #checkForRestore({ range }: SharedRange, known: number): Promise<void> {
    const request = { key: keyBytes(range.start), countOnly: true };
    const options = { identity: this.#identity };
    const reply = await call(this.#connection, "Range", request, options).catch(() => undefined);
    if (Number(reply?.header?.revision ?? known) >= known) return;
    const error = new EtcdError(Code.Unavailable, "grpcproxy: the cluster's revision went back");
    for (const client of this.clients) client.end(error);
  }

  #onNotice(): void {
    const now = performance.now();
    if (now - this.#noticeAtMs < NOTICE_SPREAD_MS) return;
    this.#noticeAtMs = now;
    for (const client of this.clients) client.onNotice();
  }

  #tick(): void {
    if (++this.#ticks % TICKS_PER_PROGRESS === 0) this.merger.requestProgress();
    if (performance.now() - (this.merger.live.downSinceMs ?? Infinity) < LEADERLESS_MS) return;
    for (const client of this.clients) if (client.needsLeader) client.end(etcdError("noLeader"));
  }
}
