import type { Clock } from "../base/clock.ts";
import { WatchStream } from "../watch/stream.ts";
import type { WatchableStore } from "../watch/watchable-store.ts";
import type { Headers } from "../wire/header.ts";
import type { Conversation, Responses, StreamHandler } from "./service.ts";

export interface WatchDependencies {
  readonly watchable: WatchableStore;
  readonly headers: Headers;
  readonly clock: Clock;
  readonly maxRequestBytes: number;
  readonly progressIntervalMs: number;
  readonly random: () => number;
}

export function watchHandler({ watchable, ...options }: WatchDependencies): StreamHandler {
  const open = (responses: Responses): Conversation => {
    const send = (response: Buffer): boolean => responses.send(response);
    const stream = new WatchStream({ ...options, source: watchable, send });
    watchable.streams++;
    return {
      onRequest: (request) => stream.onRequest(request),
      // A client that has no more to ask still gets its events.
      onRequestsEnd: () => {},
      onDrain: () => stream.onDrain(),
      onClose: () => {
        watchable.streams--;
        stream.onClose();
      },
    };
  };
  return { kind: "stream", open };
}
