// The ways into a real cluster. To the workload, each of them is a member.
import { setImmediate as nextTurn } from "node:timers/promises";
import { systemClock } from "../../src/base/clock.ts";
import { CompactedError, UnknownOutcomeError, connect } from "../../src/client/index.ts";
import type { Progress, UnaryMethod, Watch, WatchEvent } from "../../src/client/index.ts";
import { EventType } from "../../src/wire/messages.ts";
import { type MethodName, codecs, methods } from "../../src/wire/schema.ts";
import { NO_EFFECT } from "../history/history.ts";
import type { Stream, StreamListener, Target } from "../history/target.ts";
import { Rpc } from "../support/rpc.ts";

export interface Route {
  call(method: MethodName, request: Buffer, timeoutMs: number): Promise<Buffer>;
  open(method: MethodName, listener: StreamListener): Stream;
  close(): void;
}

export function targetOf(routes: ReadonlyMap<string, Route>): Target {
  return {
    clock: systemClock,
    members: () => [...routes.keys()],
    call: (name, ...call) => routes.get(name)!.call(...call),
    open: (name, ...stream) => routes.get(name)!.open(...stream),
  };
}

/** Plain gRPC to a member or a proxy, with no retries. */
export function directRoute(url: string): Route {
  const rpc = new Rpc(url);
  return {
    call: async (method, request, timeoutMs) =>
      methods[method].response.encode(await rpc.call(method, request, { timeoutMs })),
    open(method, listener) {
      const { request, response } = methods[method];
      const stream = rpc.stream(method);
      const valve = new Valve();
      const read = async () => {
        for await (const message of stream) {
          await valve.opened();
          listener.onMessage(response.encode(message));
        }
      };
      void read().then(() => listener.onEnd("the stream ended"), endOf(listener));
      return valve.around((bytes) => stream.send(request.decode(bytes)), stream.cancel);
    },
    close: () => rpc.close(),
  };
}

/** The TypeScript client, which retries, moves between members and resumes its watches. */
export function clientRoute(endpoints: readonly string[]): Route {
  const client = connect({ endpoints, silenceMs: 1000 });

  async function call(method: MethodName, bytes: Buffer, timeoutMs?: number) {
    const { request, response } = methods[method as UnaryMethod];
    const reply = await client
      .call(method as UnaryMethod, request.decode(bytes), { timeoutMs })
      .catch((error: Error) => {
        // The checker holds the client to its word.
        throw error instanceof UnknownOutcomeError
          ? error
          : new Error(`${error.message} (${NO_EFFECT})`);
      });
    return response.encode(reply);
  }

  function open(method: MethodName, listener: StreamListener) {
    const valve = new Valve();
    let watch: Watch<WatchEvent | Progress> | undefined;
    const send = (bytes: Buffer) => {
      if (method !== "Watch") {
        return void call(method, bytes).then((it) => listener.onMessage(it), endOf(listener));
      }
      const { createRequest } = codecs.WatchRequest.decode(bytes);
      // The answer, or the failure, comes through the watch's loop too.
      if (!createRequest) return void watch!.requestProgress().catch(() => {});
      const { key, rangeEnd, prevKv, startRevision } = createRequest;
      const keys = rangeEnd.length > 0 ? { from: key, to: rangeEnd } : { key };
      const fromRevision = Number(startRevision);
      watch = client.watch({ ...keys, prevKv, fromRevision, progress: true });
      void relay(watch, valve, listener).catch(endOf(listener));
    };
    return valve.around(send, () => watch?.cancel());
  }

  return { call, open, close: () => void client.close() };
}

/** What the loop yields in one turn of the event loop counts as one response. */
async function relay(watch: Watch<WatchEvent | Progress>, valve: Valve, listener: StreamListener) {
  const items: (WatchEvent | Progress)[] = [];
  const flush = () => {
    const header = { revision: items.at(-1)!.revision };
    const events = items.splice(0).flatMap((it) => (it.type === "progress" ? [] : toWire(it)));
    listener.onMessage(codecs.WatchResponse.encode({ header, events }));
  };
  try {
    for await (const item of watch) {
      if (items.length === 0) await valve.opened();
      if (items.push(item) === 1) setImmediate(flush);
    }
  } catch (error) {
    await nextTurn();
    if (!(error instanceof CompactedError)) throw error;
    const { compactRevision } = error;
    listener.onMessage(codecs.WatchResponse.encode({ canceled: true, compactRevision }));
  }
}

function toWire({ type, revision, prevKv, ...kv }: WatchEvent) {
  const wireType = type === "put" ? EventType.PUT : EventType.DELETE;
  return { type: wireType, kv: { ...kv, modRevision: revision }, prevKv };
}

const endOf = (listener: StreamListener) => (error: Error) => listener.onEnd(error.message);

/** Holds a reading loop while its stream is paused. */
class Valve {
  private isPaused = false;
  private wake = () => {};

  async opened() {
    while (this.isPaused) await new Promise<void>((wake) => (this.wake = wake));
  }

  around(send: (request: Buffer) => void, cancel: () => void): Stream {
    const resume = () => {
      this.isPaused = false;
      this.wake();
    };
    const close = () => {
      resume();
      cancel();
    };
    return { send, pause: () => void (this.isPaused = true), resume, close };
  }
}
