import { objection } from "../auth/permission.ts";
import type { Guarded } from "../auth/permission.ts";
import type { Clock } from "../base/clock.ts";
import type { Random } from "../base/random.ts";
import { WatchStream } from "../watch/stream.ts";
import type { WatchableStore } from "../watch/watchable-store.ts";
import { etcdError } from "../wire/errors.ts";
import type { EtcdError } from "../wire/errors.ts";
import type { Headers } from "../wire/header.ts";
import type { KeyRange } from "../wire/keys.ts";
import { NO_BYTES } from "../wire/protobuf.ts";
import { sendOver } from "./service.ts";
import type { Call, Conversation, Responses, StreamHandler } from "./service.ts";

export interface WatchAccess {
  readonly state: Guarded | undefined;
  /** Called when permissions may have changed, before any later event is delivered. */
  readonly authListeners: Set<() => void>;
}

export interface WatchDependencies {
  readonly access: WatchAccess;
  readonly watchable: WatchableStore;
  readonly headers: Headers;
  readonly clock: Clock;
  readonly maxRequestBytes: number;
  readonly progressIntervalMs: number;
  readonly random: Random;
}

export function watchHandler({ watchable, access, ...options }: WatchDependencies): StreamHandler {
  const open = (responses: Responses, call: Call): Conversation => {
    const send = sendOver(responses);
    const objectTo = (range: KeyRange): EtcdError | undefined =>
      call.refusal ?? objectToWatching(range, call, access);
    const stream = new WatchStream({ ...options, source: watchable, send, objectTo });
    let hasAskedAll = false;
    const review = (): void => {
      const error = stream.review();
      // Nothing more can come. Patroni overlooks a cancellation, and would trust its cache for ever.
      if (error !== undefined && hasAskedAll) responses.end(error);
    };
    access.authListeners.add(review);
    watchable.streams++;
    return {
      onRequest: (request) => stream.onRequest(request),
      // A client that has no more to ask still gets its events.
      onRequestsEnd: () => void (hasAskedAll = true),
      onDrain: () => stream.onDrain(),
      onClose: () => {
        watchable.streams--;
        access.authListeners.delete(review);
        stream.onClose();
      },
    };
  };
  return { kind: "stream", open };
}

/** A watch outlives its token's TTL, but not its user's password or permission. */
function objectToWatching(
  range: KeyRange,
  call: Call,
  { state }: WatchAccess,
): EtcdError | undefined {
  if (state === undefined) return etcdError("timeout");
  return objection(state, call.caller ?? "nobody", (_, may) => may.read(range), NO_BYTES);
}
