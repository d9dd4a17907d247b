// The proxy's Watch method: a member's WatchStream, whose requests first wait for the cluster.
import { needsLeader } from "../api/admission.ts";
import type { Call, Conversation, Responses, StreamHandler } from "../api/service.ts";
import { sendOver } from "../api/service.ts";
import { WaitingRequests } from "../api/waiting.ts";
import { systemClock } from "../base/clock.ts";
import type { Connection } from "../client/connection.ts";
import { WatchCanceledError } from "../client/errors.ts";
import { fixedIdentity } from "../client/login.ts";
import type { ClientWatcher } from "../watch/client-watcher.ts";
import { NO_WATCH_ID } from "../watch/progress.ts";
import { WatchStream } from "../watch/stream.ts";
import { Code, EtcdError } from "../wire/errors.ts";
import { Headers } from "../wire/header.ts";
import { watchedRange } from "../wire/keys.ts";
import type { KeyRange } from "../wire/keys.ts";
import { codecs } from "../wire/schema.ts";
import type { Budget } from "./budget.ts";
import { tokenOf } from "./forward.ts";
import { Scope } from "./scope.ts";
import type { ScopeClient } from "./scope.ts";
import type { SharedRange } from "./shared-range.ts";

export interface WatchSettings {
  readonly maxRequestBytes: number;
  readonly progressIntervalMs: number;
}

interface Admission {
  readonly shared: SharedRange;
  readonly refusal: Promise<EtcdError | undefined>;
}

export function mergedWatches(
  connection: Connection,
  budget: Budget,
  settings: WatchSettings,
): StreamHandler {
  const scopes = new Map<string | undefined, Scope>();
  const open = (responses: Responses, call: Call): Conversation => {
    const token = tokenOf(call);
    const scope = scopes.get(token) ?? new Scope(connection, fixedIdentity(token), budget);
    scopes.set(token, scope);
    const waiting = new WaitingRequests(budget);
    const client = new ProxiedStream(scope, waiting, responses, call, settings, () => {
      budget.streams--;
      scope.clients.delete(client);
      if (scope.clients.size > 0) return;
      scope.close();
      scopes.delete(token);
    });
    budget.streams++;
    scope.clients.add(client);
    return client;
  };
  return { kind: "stream", open };
}

class ProxiedStream implements Conversation, ScopeClient {
  readonly needsLeader: boolean;

  readonly #scope: Scope;
  readonly #waiting: WaitingRequests;
  readonly #responses: Responses;
  readonly #settings: WatchSettings;
  readonly #onClosed: () => void;
  /** Made at the cluster's first answer, which names it and its member. */
  #made: WatchStream | undefined;
  #queue = Promise.resolve();
  /** The ranges that waiting requests hold. */
  readonly #holds = new Set<Admission>();
  #hasAskedAll = false;
  #isClosed = false;

  constructor(
    scope: Scope,
    waiting: WaitingRequests,
    responses: Responses,
    call: Call,
    settings: WatchSettings,
    onClosed: () => void,
  ) {
    this.needsLeader = needsLeader(call);
    this.#scope = scope;
    this.#waiting = waiting;
    this.#responses = responses;
    this.#settings = settings;
    this.#onClosed = onClosed;
  }

  onRequest(bytes: Buffer): void {
    const { createRequest, progressRequest } = codecs.WatchRequest.decode(bytes);
    this.#waiting.add(bytes.length);
    // Creates are put to the cluster at once, and only their answers wait their turn.
    const admission = createRequest && this.#admit(watchedRange(createRequest));
    this.#queue = this.#queue.then(async () => {
      if (admission) await this.#create(bytes, admission);
      else if (progressRequest) await this.#reportProgress(bytes);
      else if (!this.#isClosed) this.#made?.onRequest(bytes);
      this.#waiting.remove(bytes.length);
    });
  }

  onRequestsEnd(): void {
    this.#hasAskedAll = true;
  }

  onDrain(): void {
    this.#made?.onDrain();
  }

  onClose(): void {
    this.#isClosed = true;
    this.#made?.onClose();
    // The cluster's answer, which the line waits for, may now never come.
    this.#waiting.clear();
    for (const hold of this.#holds) this.#release(hold);
    this.#onClosed();
  }

  onNotice(): void {
    this.#made?.endProgressInterval();
  }

  end(error: EtcdError): void {
    this.#responses.end(error);
  }

  #admit(range: KeyRange): Admission {
    const shared = this.#scope.merger.hold(range);
    const admission = { shared, refusal: this.#scope.admit(shared) };
    this.#holds.add(admission);
    return admission;
  }

  #release(admission: Admission): void {
    if (this.#holds.delete(admission)) admission.shared.release();
  }

  async #create(request: Buffer, admission: Admission): Promise<void> {
    const refusal = await admission.refusal;
    if (this.#isClosed) return;
    if (refusal === undefined) {
      this.#stream.onRequest(request);
    } else if (refusal instanceof WatchCanceledError) {
      const notice = { watchId: NO_WATCH_ID, created: true, canceled: true };
      const { revision } = this.#scope.merger.live.header;
      this.#stream.outbox.notice(revision, { ...notice, cancelReason: refusal.reason });
    } else {
      this.end(refusal);
    }
    this.#release(admission);
  }

  /** The answer must be as recent as a member's would be, so the revision is fetched first. */
  async #reportProgress(request: Buffer): Promise<void> {
    const range = this.#made?.someRange;
    if (range === undefined || this.#isClosed) return;
    const admission = this.#admit(range);
    const [isOrdered] = await Promise.all([this.#scope.ordersProgress(), admission.refusal]);
    this.#release(admission);
    const { merger } = this.#scope;
    const { revision } = merger;
    if (!isOrdered) await merger.flush();
    if (this.#isClosed) return;
    // An old etcd cannot say how far a watch has got. Its clients get what it would tell them.
    if (isOrdered) this.#stream.onRequest(request);
    else this.#stream.outbox.notice(revision, { watchId: NO_WATCH_ID });
  }

  get #stream(): WatchStream {
    if (this.#made) return this.#made;
    const { merger: source, failureListeners } = this.#scope;
    const { clusterId, memberId } = source.live.header;
    const stream = new WatchStream({
      ...this.#settings,
      source,
      headers: new Headers(clusterId, memberId, () => source.live.header.raftTerm),
      send: sendOver(this.#responses),
      clock: systemClock,
      random: Math.random,
    });
    failureListeners.set(stream.outbox, (watcher, error) => {
      if (error instanceof WatchCanceledError && !error.wasRefused) {
        stream.cancel(watcher as ClientWatcher, { cancelReason: error.reason });
        // As on a member: Patroni overlooks a cancellation, and notices only the end of the stream.
        const isSpent = this.#hasAskedAll && this.#waiting.isEmpty && !stream.someRange;
        if (isSpent) this.end(error);
        return;
      }
      // Most likely the token has expired. A client that reconnects brings a new one.
      this.end(
        new EtcdError(Code.Unavailable, `grpcproxy: cannot resume a watch: ${error.message}`),
      );
    });
    return (this.#made = stream);
  }
}
