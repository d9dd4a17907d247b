import { expect, test } from "vitest";
import { CompactedError, WatchCanceledError, op } from "../../src/client/index.ts";
import type { Client } from "../../src/client/index.ts";
import type { TestCluster } from "../support/cluster.ts";
import { Relay } from "./relay.ts";
import { brief, freshPrefix, open, revisions, take, watcherCount } from "./rig.ts";

async function putMany(client: Client, prefix: string, count: number, value = "") {
  const written: number[] = [];
  while (written.length < count) {
    const puts = Array.from({ length: Math.min(50, count - written.length) }, (_, n) =>
      client.put(prefix + n, value),
    );
    written.push(...(await Promise.all(puts)).map(({ header }) => header.revision));
  }
  return written.sort((a, b) => a - b);
}

export function watchScenarios(cluster: TestCluster, { ordersProgress = true } = {}) {
  const watchers = () => watcherCount(cluster.endpoints[0]!);

  test("watches share a stream, and each gets what it asked for", async () => {
    const client = open(cluster.endpoints);
    const prefix = freshPrefix();
    const all = client.watch({ prefix, prevKv: true });
    client.watch({ prefix }).cancel();
    const refused = client.watch({ from: "b", to: "a" });
    const deletes = client.watch({ prefix, only: "delete" });
    const one = client.watch({ key: `${prefix}b`, only: "put" });
    await expect(refused.next()).rejects.toBeInstanceOf(WatchCanceledError);
    await one.created;
    await client.put(`${prefix}a`, "1");
    await client.delete(`${prefix}a`);
    await client.put(`${prefix}b`, "2");
    const events = await take(all, 3);
    expect(brief(events)).toEqual(["put a=1", "delete a=", "put b=2"]);
    expect(String(events[1]!.prevKv?.value)).toBe("1");
    expect(brief(await take(deletes, 1))).toEqual(["delete a="]);
    expect(brief(await take(one, 1))).toEqual(["put b=2"]);
    await expect.poll(watchers).toBe(3);
  });

  test("leaving the loop, a signal and closing the client each end a watch", async () => {
    const client = open(cluster.endpoints);
    const key = freshPrefix();
    const { header } = await client.put(key, "");
    const stop = new AbortController();
    const [stopped, closed] = [client.watch({ key, signal: stop.signal }), client.watch({ key })];
    for await (const _ of client.watch({ key, fromRevision: header.revision })) break;
    const waits = Promise.allSettled([stopped.next(), closed.next()]);
    stop.abort("enough");
    await expect.poll(watchers).toBe(1);
    await client.close();
    expect(await waits).toMatchObject([{ reason: "enough" }, { value: { done: true } }]);
  });

  test("a revision that comes in fragments is whole", async () => {
    const client = open(cluster.endpoints);
    const prefix = freshPrefix();
    await putMany(client, prefix, 5, "x".repeat(1_000_000));
    const watch = client.watch({ prefix, prevKv: true });
    await watch.created;
    await client.delete({ prefix });
    const sizes = (await take(watch, 5)).map((event) => event.prevKv?.value.length);
    expect(sizes).toEqual(Array(5).fill(1_000_000));
  });

  test("a watch that is broken again and again in its catch-up has no gap and no repeat", async () => {
    const relays = await Promise.all(cluster.endpoints.map((url) => Relay.before(url)));
    const [client, writer] = [open(relays.map(({ url }) => url)), open(cluster.endpoints)];
    const prefix = freshPrefix();
    const written = await putMany(writer, prefix, 1250, "x".repeat(8000));
    const watch = client.watch({ prefix, fromRevision: written[0] });
    const seen: number[] = [];
    while (seen.length < written.length) {
      seen.push(...revisions(await take(watch, 250)));
      for (const relay of relays) relay.reset();
    }
    written.push(...(await putMany(writer, prefix, 1)));
    expect([...seen, ...revisions(await take(watch, 1))]).toEqual(written);
  });

  test("a watch from now resumes just after its creation", async () => {
    const relay = await Relay.before(cluster.endpoints[0]!);
    const [client, writer] = [open(relay.url), open(cluster.endpoints)];
    const prefix = freshPrefix();
    await writer.put(prefix, "before");
    const watch = client.watch({ prefix });
    await watch.created;
    relay.cut();
    const written = await putMany(writer, prefix, 2);
    relay.reset();
    expect(revisions(await take(watch, 2))).toEqual(written);
  });

  test("progress carries a quiet watch past a compaction, until one overtakes it", async () => {
    const relay = await Relay.before(cluster.endpoints[0]!);
    const [client, writer] = [open(relay.url), open(cluster.endpoints)];
    const [key, other] = [freshPrefix(), freshPrefix()];
    const watch = client.watch({ key, progress: true });
    await watch.created;
    const reached = (await putMany(writer, other, 5)).at(-1)!;
    while ((await take(watch, 1))[0]!.revision < reached);
    const nextEvent = async () => {
      for (;;) if ((await take(watch, 1))[0]!.type !== "progress") return;
    };
    relay.cut();
    await writer.compact(reached);
    await writer.put(key, "");
    relay.reset();
    await nextEvent();

    relay.cut();
    const compactRevision = (await putMany(writer, other, 5)).at(-1)!;
    await writer.compact(compactRevision);
    relay.reset();
    const error = await nextEvent().catch((error) => error);
    expect(error).toBeInstanceOf(CompactedError);
    expect(error.compactRevision).toBe(compactRevision);
  });

  test("requested progress never overtakes an event", async () => {
    const client = open(cluster.endpoints);
    const prefix = freshPrefix();
    const written = await putMany(client, prefix, 100);
    const { header } = await client.put(freshPrefix(), "");
    const watch = client.watch({ prefix, fromRevision: written[0], progress: true });
    const revision = await watch.requestProgress();
    if (ordersProgress) expect(revision).toBe(header.revision);
    const seen: number[] = [];
    while (seen.length < written.length) {
      const item = (await take(watch, 1))[0]!;
      if (item.type === "progress") expect(item.revision).toBeLessThan(written[seen.length]!);
      else seen.push(item.revision);
    }
    expect(seen).toEqual(written);
  });

  test("a slow loop leaves the stream to the others, and later gets everything", async () => {
    const client = open(cluster.endpoints);
    const prefix = freshPrefix();
    const [slow, quick] = [client.watch({ prefix }), client.watch({ prefix })];
    await quick.created;
    const seen = take(quick, 150);
    const written = await putMany(client, prefix, 150, "x".repeat(100_000));
    expect(revisions(await seen)).toEqual(written);
    await client.put(prefix, "");
    await take(quick, 1);
    await expect.poll(watchers).toBe(1);
    expect(revisions(await take(slow, 150))).toEqual(written);
  });

  test("closing the client ends a watch that has left the stream", async () => {
    const client = open(cluster.endpoints);
    const key = freshPrefix();
    const [slow, quick] = [client.watch({ key }), client.watch({ key })];
    await quick.created;
    for (let n = 0; n < 7; n++) {
      await client.put(key, "x".repeat(1_000_000));
      await take(quick, 1);
    }
    await expect.poll(watchers).toBe(1);
    const progress = slow.requestProgress().catch((error) => error.message);
    await client.close();
    expect((await slow.next()).done).toBe(true);
    expect(await progress).toBe("the watch has ended");
  });

  test("a view follows whole revisions, and lists again after a compaction", async () => {
    const relay = await Relay.before(cluster.endpoints[0]!);
    const [client, writer] = [open(relay.url), open(cluster.endpoints)];
    const prefix = freshPrefix();
    await writer.put(`${prefix}b`, "1");
    const view = await client.view({ prefix });
    const states = view[Symbol.asyncIterator]();
    const nextState = async () => (await take(states, 1))[0]!.list().map((kv) => String(kv.value));
    expect(await nextState()).toEqual(["1"]);
    await writer.txn({ success: [op.put(`${prefix}a`, "2"), op.put(`${prefix}c`, "3")] });
    expect(await nextState()).toEqual(["2", "1", "3"]);

    relay.cut();
    await writer.delete(`${prefix}b`);
    const { header } = await writer.put(`${prefix}c`, "4");
    await writer.compact(header.revision);
    relay.reset();
    expect(await nextState()).toEqual(["2", "4"]);
    expect(view.revision).toBe(header.revision);
    view.close();
    expect((await states.next()).done).toBe(true);
    expect(() => view.get(`${prefix}a`)).toThrow("the view is closed");
  });
}
