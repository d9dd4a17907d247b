// The proxy's tests, for any cluster that speaks etcd's API.
import { rmSync } from "node:fs";
import { beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { MiB } from "../../src/base/bytes.ts";
import { op } from "../../src/client/index.ts";
import { FilterType } from "../../src/wire/messages.ts";
import type { WatchResponse } from "../../src/wire/messages.ts";
import { Relay } from "../client/relay.ts";
import { freshPrefix, open, take, watcherCount } from "../client/rig.ts";
import { APP, ROOT, enableAuth } from "../client/scenarios.ts";
import type { Server } from "../client/scenarios.ts";
import { sharedCluster, startCluster } from "../support/cluster.ts";
import { ProxyProcess } from "../support/proxy-process.ts";
import { Random } from "../support/random.ts";
import { Rpc } from "../support/rpc.ts";
import { openStream, reaches, revisionsIn, under } from "../watch/scenarios.ts";
import { checkRandomWatchers } from "./model.ts";
import { gauge, startProxy, stopProxy } from "./rig.ts";

const eventsIn = (responses: WatchResponse[]) => responses.flatMap(({ events }) => events);

export function proxyScenarios({ command, progressFlag, ordersProgress }: Server) {
  describe("before three members", () => {
    const cluster = sharedCluster({ command, flags: [progressFlag] });
    let proxy: ProxyProcess;
    beforeAll(async () => {
      const flags = [`--watch-buffer-bytes=${2 * MiB}`];
      proxy = await ProxyProcess.plan(cluster.endpoints, cluster.folder, { flags });
      await proxy.restart();
      return () => stopProxy(proxy);
    });
    const put = async (key: string, value = "") => BigInt(await cluster.rpc().put(key, value));
    const upstreamWatchers = () => watcherCount(cluster.endpoints[0]!);

    test("other methods pass through, streams and errors too", async () => {
      const client = open(proxy.clientUrl);
      const key = freshPrefix();
      const lease = await client.lease({ ttl: 60 });
      await client.put(key, "1", { lease });
      expect(await cluster.rpc().get(key)).toBe("1");
      expect((await client.call("LeaseKeepAlive", { ID: lease.id })).TTL).toBe(60n);
      await expect(client.put(key, "", { lease: 7n })).rejects.toMatchObject({
        code: 5,
        message: "etcdserver: requested lease not found",
      });
      const name = Buffer.from(key);
      await client.call("Campaign", { name, value: Buffer.from("me") });
      expect(String((await take(client.stream("Observe", { name }), 1))[0]!.kv?.value)).toBe("me");

      const stop = new AbortController();
      const waiting = client.call("Lock", { name }, { signal: stop.signal }).catch(() => {});
      const contenders = async () => (await client.list({ prefix: `${key}/` })).count;
      await expect.poll(contenders).toBe(2);
      stop.abort();
      await waiting;
      await expect.poll(contenders).toBe(1);
      expect(await (await fetch(`${proxy.clientUrl}/health`)).json()).toMatchObject({
        health: "true",
      });
    });

    test("10,000 watchers of one prefix cost the cluster one", async () => {
      const streams = [openStream(proxy.clientUrl), openStream(proxy.clientUrl)];
      const prefix = freshPrefix();
      for (let n = 0; n < 10_000; n++) {
        const filters = n % 5 ? [] : [FilterType.NODELETE];
        streams[n % 2]!.send({ createRequest: { ...under(prefix), prevKv: n % 3 === 0, filters } });
      }
      const oneForEach = async () =>
        (
          await Promise.all(streams.map((stream) => take(stream[Symbol.asyncIterator](), 5000)))
        ).flat();
      expect((await oneForEach()).filter(({ canceled }) => canceled)).toEqual([]);
      await expect.poll(upstreamWatchers).toBe(1);
      const revision = await put(prefix);
      const responses = await oneForEach();
      expect(revisionsIn(responses)).toEqual(Array(10_000).fill(revision));
      expect(new Set(responses.map(({ watchId }) => watchId)).size).toBe(5000);
      for (const stream of streams) stream.cancel();
      await expect.poll(upstreamWatchers).toBe(0);
      expect(await gauge(proxy, "watchers")).toBe(0);
    });

    test("watches from the past, during writes, see what direct ones do, and then merge", async () => {
      const writer = open(cluster.endpoints);
      const prefix = freshPrefix();
      const filterSets = [[], [FilterType.NOPUT], [FilterType.NODELETE]];
      const pairs: ReturnType<typeof openStream>[][] = [];
      const written: number[] = [];
      for (let n = 0; n < 120; n++) {
        const change = n % 3 ? op.put(prefix + (n % 7), `${n}`) : op.delete({ prefix });
        written.push((await writer.txn({ success: [change] })).header.revision);
        if (n % 10 !== 9) continue;
        const createRequest = {
          ...under(prefix),
          startRevision: written[(n * n) % written.length],
          filters: filterSets[pairs.length % 3],
          prevKv: pairs.length % 2 === 0,
        };
        pairs.push([openStream(proxy.clientUrl), openStream(cluster.endpoints[1]!)]);
        for (const stream of pairs.at(-1)!) stream.send({ createRequest });
      }
      await put(`${prefix}a`);
      const { header } = await writer.txn({
        success: [op.delete(`${prefix}a`), op.put(`${prefix}b`, "")],
      });
      const isLast = reaches(BigInt(header.revision));
      for (const pair of pairs) {
        const [proxied, direct] = await Promise.all(pair.map((stream) => stream.until(isLast)));
        expect(proxied!.filter(({ created }) => created)).toEqual([proxied![0]]);
        expect(eventsIn(proxied!)).toEqual(eventsIn(direct!));
      }
      await expect.poll(upstreamWatchers).toBe(1);
    });

    test("a watch from now starts after every write that came before it", async () => {
      const prefix = freshPrefix();
      const stream = openStream(proxy.clientUrl);
      await stream.create({ ...under(prefix), filters: [FilterType.NOPUT] });
      const revision = await put(freshPrefix());
      expect((await stream.create(under(prefix))).header?.revision).toBe(revision);
    });

    test("a progress request is answered after the events before it", async () => {
      const [busy, quiet] = [freshPrefix(), freshPrefix()];
      const stream = openStream(proxy.clientUrl);
      for (const prefix of [busy, quiet]) await stream.create(under(prefix));
      let isWriting = ordersProgress;
      const written = [await put(busy)];
      const writing = (async () => {
        while (isWriting) written.push(await put(busy));
      })();
      const responses: WatchResponse[] = [];
      for (let round = 0; round < 20; round++) {
        const asked = await put(freshPrefix());
        stream.send({ progressRequest: {} });
        responses.push(...(await stream.until(({ watchId }) => watchId === -1n)));
        expect(responses.at(-1)!.header!.revision).toBeGreaterThanOrEqual(asked);
      }
      isWriting = false;
      await writing;
      for (const [position, { watchId, header }] of responses.entries()) {
        if (watchId !== -1n) continue;
        const promised = written.filter((revision) => revision <= header!.revision);
        expect(revisionsIn(responses.slice(0, position))).toEqual(promised);
      }
    });

    test("an idle watcher gets notices as often as the cluster sends them", async () => {
      const stream = openStream(proxy.clientUrl);
      await stream.create({ ...under(freshPrefix()), progressNotify: true });
      const revision = await put(freshPrefix());
      expect(eventsIn(await stream.until(({ header }) => header?.revision === revision))).toEqual(
        [],
      );
    });

    test("a client that stops reading costs bounded memory, stalls nobody and loses nothing", async () => {
      const prefix = freshPrefix();
      const [stalled, quick] = [
        openStream(proxy.clientUrl),
        open(proxy.clientUrl).watch({ prefix }),
      ];
      await Promise.all([stalled.create(under(prefix)), quick.created]);
      const written: bigint[] = [];
      while (written.length < 60) {
        written.push(await put(prefix + written.length, "x".repeat(300_000)));
        await take(quick, 1);
      }
      expect(await gauge(proxy, "watch_buffer_bytes")).toBeLessThanOrEqual(2 * MiB);
      expect(revisionsIn(await stalled.until(reaches(written.at(-1))))).toEqual(written);
      await expect.poll(upstreamWatchers).toBe(1);
      await expect.poll(() => gauge(proxy, "watch_buffer_bytes")).toBe(0);
    });

    test("random watchers see just what they asked for", () =>
      checkRandomWatchers(cluster, new Random(1), { steps: 200, asksForProgress: ordersProgress }));

    test("a compaction ends the watches that it overtook, and no newcomer joins them", async () => {
      const relay = await Relay.before(cluster.endpoints[0]!);
      const { clientUrl: url } = await startProxy([relay.url]);
      const prefix = freshPrefix();
      const [old, patient, newcomer] = [openStream(url), openStream(url), openStream(url)];
      const start = await put(prefix);
      await old.create(under(prefix));
      await patient.create({ ...under(prefix), startRevision: start + 4n });
      relay.cut();
      await put(prefix);
      await put(prefix);
      const compactRevision = await put(prefix);
      await cluster.rpc().call("Compact", { revision: compactRevision });
      relay.reset();
      expect(await old.next()).toMatchObject({ canceled: true, compactRevision, events: [] });
      await newcomer.create(under(prefix));
      const revision = await put(prefix);
      expect(revisionsIn([await patient.next(), await newcomer.next()])).toEqual([
        revision,
        revision,
      ]);
      await old.create({ ...under(prefix), startRevision: start });
      expect(await old.next()).toMatchObject({ canceled: true, compactRevision });
    });

    test("a read and a watch outlast a member that falls silent", async () => {
      const relay = await Relay.before(cluster.endpoints[0]!);
      const { clientUrl: url } = await startProxy([relay.url, cluster.endpoints[1]!]);
      const [prefix, stream, rpc] = [freshPrefix(), openStream(url), new Rpc(url)];
      onTestFinished(() => rpc.close());
      await stream.create(under(prefix));
      relay.silence();
      const revision = await put(prefix, "1");
      expect(await rpc.get(prefix)).toBe("1");
      expect(revisionsIn([await stream.next()])).toEqual([revision]);
    });

    test("clients do not notice the death of the proxy's member", async () => {
      const prefix = freshPrefix();
      const stream = openStream(proxy.clientUrl);
      await stream.create(under(prefix));
      const client = open(proxy.clientUrl);
      const write = async () => BigInt((await client.put(prefix, "")).header.revision);
      const written = [await write()];
      await cluster.members[0]!.kill();
      await client.get(prefix);
      written.push(await write(), await write());
      expect(revisionsIn(await stream.until(reaches(written.at(-1))))).toEqual(written);

      await cluster.kill();
      const health = fetch(`${proxy.clientUrl}/health`);
      const rpc = new Rpc(proxy.clientUrl);
      onTestFinished(() => rpc.close());
      await expect(rpc.put(prefix)).rejects.toMatchObject({ details: "etcdserver: no leader" });
      expect((await health).status).toBe(503);
    });
  });

  test("a cluster that starts afresh ends the old streams, and new watches work", async () => {
    const cluster = await startCluster({ command, size: 1 });
    const { clientUrl: url } = await startProxy(cluster.endpoints);
    for (const key of "abc") await cluster.rpc().put(key);
    const old = openStream(url);
    await old.create(under("a"));
    await cluster.kill();
    rmSync(cluster.members[0]!.dataDir, { recursive: true });
    await cluster.start();
    const watch = open(url).watch({ key: "a" });
    await watch.created;
    await expect(old.next()).rejects.toMatchObject({ code: 14 });
    const revision = await cluster.rpc().put("a");
    expect(await take(watch, 1)).toMatchObject([{ revision }]);
  });

  test("watches are shared only under one token, and each newcomer is checked", async () => {
    const cluster = await startCluster({ command, size: 1, flags: ["--bcrypt-cost=4"] });
    const proxy = await startProxy(cluster.endpoints);
    const root = open(proxy.clientUrl, { auth: ROOT });
    await enableAuth(root);
    const logIn = async ({ username: name, password }: typeof APP) => ({
      token: (await cluster.rpc().call("Authenticate", { name, password })).token,
    });
    const watch = async (metadata: Record<string, string>, prefix = "/app/") => {
      const stream = openStream(proxy.clientUrl, metadata);
      return { ...stream, reply: await stream.create(under(prefix)) };
    };
    const refusal = { watchId: -1n, created: true, canceled: true };
    const [app, admin] = [await logIn(APP), await logIn(ROOT)];
    const overseer = await watch(admin);
    await Promise.all([watch(admin, "/secret/"), watch(app), watch(app)]);
    await expect.poll(() => watcherCount(cluster.endpoints[0]!)).toBe(3);
    expect((await watch(app, "/secret/")).reply).toMatchObject(refusal);
    expect((await watch({})).reply).toMatchObject(refusal);
    expect((await watch({ token: "guess.1" })).reply).toMatchObject(refusal);

    await root.call("UserChangePassword", { name: "app", password: APP.password });
    expect((await watch(app)).reply).toMatchObject(refusal);
    const renewed = await watch(await logIn(APP));
    const revision = BigInt((await root.put("/app/a", "")).header.revision);
    expect(revisionsIn([await renewed.next(), await overseer.next()])).toEqual([
      revision,
      revision,
    ]);
    await expect(open(proxy.clientUrl).get("/app/a")).rejects.toThrow("user name is empty");
    expect((await fetch(`${proxy.clientUrl}/health`)).status).toBe(200);
  });
}
