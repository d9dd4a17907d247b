import { expect, test, vi } from "vitest";
import { LostError, op } from "../../src/client/index.ts";
import type { Client } from "../../src/client/index.ts";
import type { TestCluster } from "../support/cluster.ts";
import { Relay } from "./relay.ts";
import { aborted, brief, freshPrefix, open, take } from "./rig.ts";

const contenders = async (client: Client, name: string) =>
  (await client.list({ prefix: `${name}/` })).count;

/** Waits until a lease of this TTL, granted now and never renewed, has expired. */
async function outlast(client: Client, ttl: number) {
  const { ID } = await client.call("LeaseGrant", { TTL: ttl });
  await expect.poll(async () => (await client.call("LeaseTimeToLive", { ID })).TTL).toBe(-1n);
}

export function leaseScenarios(cluster: TestCluster) {
  test("a lease signals a revoke from elsewhere, and its own takes its keys", async () => {
    const client = open(cluster.endpoints);
    const [theirs, ours] = [await client.lease({ ttl: 3 }), await client.lease({ ttl: 60 })];
    const key = freshPrefix();
    await client.put(key, "", { lease: ours });
    await ours.revoke();
    await ours.revoke();
    expect((await client.get(key)).kv).toBeUndefined();
    await client.call("LeaseRevoke", { ID: theirs.id });
    await aborted(theirs.signal);
    expect(theirs.signal.reason).toBeInstanceOf(LostError);
  });

  test("watches and leases leave a silent member; with none left, the lease is lost in time", async () => {
    const [near, far] = await Promise.all(cluster.endpoints.map((url) => Relay.before(url)));
    const leaving = (...others: string[]) => open([near!.url, ...others], { silenceMs: 2000 });
    const [client, stranded] = [leaving(cluster.endpoints[2]!), leaving(far!.url)];
    const witness = open(cluster.endpoints);
    const [key, doomedKey] = [`${freshPrefix()}a`, freshPrefix()];
    const [lease, doomed] = [await client.lease({ ttl: 5 }), await stranded.lease({ ttl: 5 })];
    await witness.put(doomedKey, "", { lease: doomed });
    const [watch, deletion] = [client.watch({ key }), witness.watch({ key: doomedKey })];
    await Promise.all([watch.created, deletion.created]);

    near!.silence();
    const wholeTtl = outlast(witness, 5);
    await witness.put(key, "1", { lease });
    expect(brief(await take(watch, 1))).toEqual(["put a=1"]);
    far!.silence();
    await take(deletion, 1);
    expect(doomed.signal.reason).toBeInstanceOf(LostError);
    await wholeTtl;
    expect(lease.signal.aborted).toBe(false);
  });

  test("after a stall of nearly the TTL, a holder knows before any timer has run", async () => {
    const client = open(cluster.endpoints);
    const start = performance.now();
    const holders = [
      await client.lease({ ttl: 6000 }),
      await client.lock(freshPrefix(), { ttl: 6000 }),
      await client.election(freshPrefix()).campaign("", { ttl: 6000 }),
    ];
    const reasonsAt = (seconds: number) => {
      const clock = vi.spyOn(performance, "now").mockReturnValue(start + seconds * 1000);
      const reasons = holders.map(({ signal }) => signal.reason);
      clock.mockRestore();
      return reasons;
    };
    expect(reasonsAt(5600)).toEqual([undefined, undefined, undefined]);
    expect(reasonsAt(5900)).toEqual(holders.map(() => expect.any(LostError)));
  });

  test("a lock has one holder at a time, each with a higher revision", async () => {
    const client = open(cluster.endpoints);
    const name = freshPrefix();
    const turns: number[] = [];
    let holders = 0;
    const takeTurn = async () => {
      const lock = await client.lock(name);
      expect(++holders).toBe(1);
      turns.push(lock.revision);
      expect((await client.txn({ when: [lock.guard] })).succeeded).toBe(true);
      holders--;
      await lock.release();
    };
    await Promise.all(Array.from({ length: 10 }, takeTurn));
    expect(turns).toEqual([...new Set(turns)].sort((a, b) => a - b));
  });

  test("a lock excludes the Lock service's holders, and a wait that is given up leaves no key", async () => {
    const client = open(cluster.endpoints);
    const name = freshPrefix();
    const { key } = await client.call("Lock", { name: Buffer.from(name) });
    const stop = new AbortController();
    const quitter = client.lock(name, { signal: stop.signal }).catch((error) => error);
    await expect.poll(() => contenders(client, name)).toBe(2);
    let isHeld = false;
    const waiter = client.lock(name).then(() => (isHeld = true));
    await expect.poll(() => contenders(client, name)).toBe(3);
    stop.abort("enough");
    expect(await quitter).toBe("enough");
    await expect.poll(() => contenders(client, name)).toBe(2);
    expect(isHeld).toBe(false);
    await client.call("Unlock", { key });
    await waiter;
  });

  test("a holder that was cut off has been told, and its guarded write fails", async () => {
    const relay = await Relay.before(cluster.endpoints[0]!);
    const [first, second] = [open(relay.url), open(cluster.endpoints)];
    const name = freshPrefix();
    const stale = await first.lock(name, { ttl: 2 });
    relay.cut();
    const fresh = await second.lock(name);
    expect(stale.signal.aborted).toBe(true);
    expect(fresh.revision).toBeGreaterThan(stale.revision);
    relay.reset();
    const write = await first.txn({ when: [stale.guard], success: [op.put(name, "late")] });
    expect(write.succeeded).toBe(false);
  });

  test("a holder hears that its key was deleted", async () => {
    const client = open(cluster.endpoints);
    const lock = await client.lock(freshPrefix());
    await client.delete(lock.key);
    await aborted(lock.signal);
    expect(lock.signal.reason.message).toContain("its key was deleted");
  });

  test("an election passes from leader to leader, though a resignation fails at first", async () => {
    const relay = await Relay.before(cluster.endpoints[0]!);
    const name = freshPrefix();
    const [ours, theirs] = [open(relay.url).election(name), open(cluster.endpoints).election(name)];
    const leaders = theirs.observe();
    const nextLeader = async () => (await take(leaders, 1))[0]?.value.toString();
    expect(await nextLeader()).toBeUndefined();
    const first = await ours.campaign("a", { ttl: 600 });
    expect(await nextLeader()).toBe("a");
    const second = theirs.campaign("b");
    await first.proclaim("a2");
    expect(await nextLeader()).toBe("a2");

    relay.silence();
    await expect(first.resign({ timeoutMs: 100 })).rejects.toThrow("no answer");
    expect(String((await theirs.leader())?.value)).toBe("a2");
    relay.reset();
    await first.resign();
    expect(await nextLeader()).toBe("b");
    await expect(first.proclaim("a3")).rejects.toBeInstanceOf(LostError);
    await (await second).resign();
    expect(await nextLeader()).toBeUndefined();
  });
}
