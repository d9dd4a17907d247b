// Renews the private tables of an HTTP/2 session. Where a release of Node lacks them, only the
// speed is lost. The same goes for requester.ts, the other file that leans on Node's insides.
//
// A session keeps its streams in a Map. When V8 rebuilds a Map's table, the old table keeps its
// entries and points to the new one. Once one table has reached the old generation, it holds all
// later ones, and so every finished stream, until the next full collection. A fresh Map now and then
// breaks that chain. It makes young collections six times as fast, and calls a third cheaper.
import type { Http2Session } from "node:http2";
import { isMap, isSet } from "node:util/types";

interface SessionState {
  streams: Map<unknown, unknown>;
  pendingStreams: Set<unknown>;
}

const MIN_STREAMS_BETWEEN_RENEWALS = 128;

export class StreamTables {
  readonly #state: SessionState | undefined;
  #untilRenewal = MIN_STREAMS_BETWEEN_RENEWALS;

  constructor(session: Http2Session) {
    this.#state = Object.getOwnPropertySymbols(session)
      .map((symbol): unknown => Reflect.get(session, symbol))
      .find(isSessionState);
  }

  get found(): boolean {
    return this.#state !== undefined;
  }

  onStream(): void {
    const state = this.#state;
    if (--this.#untilRenewal > 0 || state === undefined) return;
    state.streams = new Map(state.streams);
    state.pendingStreams = new Set(state.pendingStreams);
    this.#untilRenewal = Math.max(MIN_STREAMS_BETWEEN_RENEWALS, state.streams.size);
  }
}

function isSessionState(value: unknown): value is SessionState {
  const state = value as Partial<SessionState> | null | undefined;
  return isMap(state?.streams) && isSet(state.pendingStreams);
}
