import { once } from "node:events";
import { onTestFinished } from "vitest";
import { connect } from "../../src/client/index.ts";
import type { ClientOptions, WatchEvent } from "../../src/client/index.ts";

/** Closed when the current test ends. */
export function open(endpoints: ClientOptions["endpoints"], more: Partial<ClientOptions> = {}) {
  const client = connect({ endpoints, timeoutMs: 60_000, silenceMs: 30_000, ...more });
  onTestFinished(() => client.close());
  return client;
}

let prefixes = 0;
export const freshPrefix = () => `/test-${++prefixes}/`;

/** Unlike leaving a loop, this keeps the iterator open. */
export async function take<T>(items: AsyncIterator<T>, count: number) {
  const taken: T[] = [];
  while (taken.length < count) {
    const item = await items.next();
    if (item.done) throw new Error(`it ended after ${taken.length} of ${count} items`);
    taken.push(item.value);
  }
  return taken;
}

export const revisions = (events: readonly { revision: number }[]) =>
  events.map((event) => event.revision);

export const brief = (events: readonly WatchEvent[]) =>
  events.map(({ type, key, value }) => `${type} ${String(key).split("/").at(-1)}=${String(value)}`);

export const aborted = async (signal: AbortSignal) => signal.aborted || once(signal, "abort");

export async function metric(url: string, name: string) {
  const metrics = await (await fetch(`${url}/metrics`)).text();
  return Number(new RegExp(`^${name} (\\S+)`, "m").exec(metrics)![1]);
}

export const watcherCount = (url: string) => metric(url, "etcd_debugging_mvcc_watcher_total");
