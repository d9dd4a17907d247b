// Random watchers come and go through the proxy, while their streams stall and its member's
// connection breaks. Each must see exactly the writes that it asked for.
import { expect } from "vitest";
import { prefixRange, rangeFields } from "../../src/wire/keys.ts";
import { FilterType } from "../../src/wire/messages.ts";
import type { WatchResponse } from "../../src/wire/messages.ts";
import { Relay } from "../client/relay.ts";
import { freshPrefix } from "../client/rig.ts";
import type { TestCluster } from "../support/cluster.ts";
import type { Random } from "../support/random.ts";
import { bytes } from "../support/rpc.ts";
import { openStream } from "../watch/scenarios.ts";
import { gauge, startProxy } from "./rig.ts";

interface Write {
  readonly key: string;
  readonly revision: bigint;
  readonly isDeletion: boolean;
}

interface Watcher {
  readonly prefix: string;
  readonly putsOnly: boolean;
  from: bigint;
  readonly seen: bigint[];
  /** Each revision that a header promised it, and how many events it had by then. */
  readonly promises: [revision: bigint, seen: number][];
  state: "asked" | "created" | "canceling" | "canceled";
}

class Reader {
  readonly stream: ReturnType<typeof openStream>;
  readonly watchers: Watcher[] = [];
  unanswered = 0;
  private release: (() => void) | undefined;
  private stall: Promise<void> | undefined;

  constructor(url: string) {
    this.stream = openStream(url);
    void this.read().catch(() => {});
  }

  setStalled(isStalled: boolean) {
    this.release?.();
    this.stall = isStalled ? new Promise((release) => (this.release = release)) : undefined;
  }

  private async read() {
    for await (const response of this.stream) {
      this.record(response);
      await this.stall;
    }
  }

  private record({ watchId, created, canceled, events, header }: WatchResponse) {
    const watcher = this.watchers[Number(watchId)];
    if (watcher === undefined) {
      this.unanswered--;
      for (const { state, promises, seen } of this.watchers) {
        if (state === "created") promises.push([header!.revision, seen.length]);
      }
    } else if (created) {
      watcher.from ||= header!.revision + 1n;
      watcher.state = "created";
    } else if (canceled) {
      if (watcher.state === "canceling") watcher.state = "canceled";
    } else {
      watcher.seen.push(...events.map(({ kv }) => kv!.modRevision));
      watcher.promises.push([header!.revision, watcher.seen.length]);
    }
  }
}

export async function checkRandomWatchers(
  cluster: TestCluster,
  random: Random,
  { steps, asksForProgress }: { steps: number; asksForProgress: boolean },
) {
  const relay = await Relay.before(cluster.endpoints[0]!);
  const proxy = await startProxy([relay.url], { flags: ["--watch-buffer-bytes=1000000"] });
  const root = freshPrefix();
  const keys = ["a1", "a2", "b1"].map((name) => root + name);
  const prefixes = ["", "a", "a1", "b", "quiet"].map((name) => root + name);
  const readers = Array.from({ length: 3 }, () => new Reader(proxy.clientUrl));
  const writes: Write[] = [];

  async function write() {
    const key = random.pick(keys);
    if (random.chance(0.2)) {
      const { deleted, header } = await cluster.rpc().call("DeleteRange", { key: bytes(key) });
      if (deleted > 0) writes.push({ key, revision: header!.revision, isDeletion: true });
    } else {
      const revision = await cluster.rpc().put(key, Buffer.alloc(random.pick([1, 100, 60_000])));
      writes.push({ key, revision: BigInt(revision), isDeletion: false });
    }
  }

  function create({ stream, watchers }: Reader) {
    const [prefix, putsOnly] = [random.pick(prefixes), random.chance(0.3)];
    const from = writes.length > 0 && random.chance(0.5) ? random.pick(writes).revision : 0n;
    watchers.push({ prefix, putsOnly, from, seen: [], promises: [], state: "asked" });
    const filters = putsOnly ? [FilterType.NODELETE] : [];
    const options = { filters, prevKv: random.chance(0.5), progressNotify: random.chance(0.5) };
    const range = rangeFields(prefixRange(prefix));
    stream.send({ createRequest: { ...range, ...options, startRevision: from } });
  }

  function cancel({ stream, watchers }: Reader) {
    // The first stays, because a stream with no watcher gets no answer about progress.
    const watchId = 1 + random.below(watchers.length);
    if (watchers[watchId]?.state !== "created") return;
    watchers[watchId].state = "canceling";
    stream.send({ cancelRequest: { watchId } });
  }

  readers.forEach(create);
  for (let step = 0; step < steps; step++) {
    const reader = random.pick(readers);
    if (random.chance(0.12)) create(reader);
    if (random.chance(0.1)) cancel(reader);
    if (random.chance(0.04)) reader.setStalled(random.chance(0.6));
    if (random.chance(0.02)) relay.reset();
    if (random.chance(0.1) && asksForProgress) {
      reader.unanswered++;
      reader.stream.send({ progressRequest: {} });
    }
    await write();
  }
  for (const reader of readers) reader.setStalled(false);

  const owedTo = ({ prefix, putsOnly, from }: Watcher) =>
    writes
      .filter(({ key, isDeletion }) => key.startsWith(prefix) && !(isDeletion && putsOnly))
      .map(({ revision }) => revision)
      .filter((revision) => revision >= from);
  const isServed = (watcher: Watcher) =>
    watcher.state === "canceled" ||
    (watcher.state === "created" && watcher.seen.length >= owedTo(watcher).length);
  const watchers = readers.flatMap((reader) => reader.watchers);
  await expect.poll(() => watchers.filter((watcher) => !isServed(watcher))).toEqual([]);
  await expect.poll(() => readers.map(({ unanswered }) => unanswered)).toEqual([0, 0, 0]);
  for (const watcher of watchers) {
    const owed = owedTo(watcher);
    expect(watcher.seen).toEqual(owed.slice(0, watcher.seen.length));
    const broken = watcher.promises.filter(([revision, seen]) => owed[seen]! <= revision);
    expect(broken).toEqual([]);
  }

  const watched = new Set(watchers.filter((it) => it.state === "created").map((it) => it.prefix));
  await expect.poll(() => gauge(proxy, "upstream_watchers")).toBe(watched.size);
  await expect.poll(() => gauge(proxy, "watch_buffer_bytes")).toBe(0);
  for (const { stream } of readers) stream.cancel();
  await expect.poll(() => gauge(proxy, "upstream_watchers")).toBe(0);
}
