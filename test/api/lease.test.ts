import { setTimeout as sleep } from "node:timers/promises";
import { expect, test } from "vitest";
import { Code } from "../../src/wire/errors.ts";
import { EventType } from "../../src/wire/messages.ts";
import { sharedCluster } from "../support/cluster.ts";
import { grant, keepAlive, keysByAge, renew } from "../support/leases.ts";
import { bytes } from "../support/rpc.ts";

const cluster = sharedCluster();
const via = (position: number) => cluster.rpc(cluster.members[position % 3]);

test("a lease is granted, renewed, inspected and revoked, each through another member", async () => {
  const ID = await grant(via(0), 100);
  await via(1).put("tour", "v", { lease: ID });
  expect(await renew(via(2), ID)).toBe(100n);
  const { TTL, grantedTTL, keys } = await via(0).call("LeaseTimeToLive", { ID, keys: true });
  expect([grantedTTL, keys]).toEqual([100n, [bytes("tour")]]);
  expect(TTL).toBeGreaterThan(50n);
  expect(TTL).toBeLessThanOrEqual(100n);
  expect((await via(1).call("LeaseLeases", {})).leases).toContainEqual({ ID });
  await via(2).call("LeaseRevoke", { ID });
  expect(await via(0).get("tour")).toBeUndefined();
  expect((await via(1).call("LeaseTimeToLive", { ID })).TTL).toBe(-1n);
  await expect(via(1).call("LeaseRevoke", { ID })).rejects.toMatchObject({ code: Code.NotFound });
});

test("a short TTL is raised, and one that is too long is refused", async () => {
  for (const TTL of [-5, 0, 1]) expect((await via(0).call("LeaseGrant", { TTL })).TTL).toBe(2n);
  const TTL = 9_000_000_000n;
  expect(await renew(via(1), (await via(0).call("LeaseGrant", { TTL })).ID)).toBe(TTL);
  await expect(via(0).call("LeaseGrant", { TTL: TTL + 1n })).rejects.toThrow("too large lease TTL");
});

test("one stream's renewals are answered in order, and it ends after the last", async () => {
  const ids = [await grant(via(0)), 404n, await grant(via(0))];
  const stream = via(1).stream("LeaseKeepAlive");
  for (const ID of ids) stream.send({ ID });
  stream.end();
  const answers = [];
  for await (const { ID, TTL } of stream) answers.push([ID, TTL]);
  expect(answers).toEqual(ids.map((ID) => [ID, ID === 404n ? 0n : 600n]));
});

test("an expiry comes after the TTL, and deletes the keys in one revision", async () => {
  const sentMs = performance.now();
  const lease = await grant(via(0), 3);
  const puts = ["due/b", "due/a"].map((key) => ({ requestPut: { key: bytes(key), lease } }));
  const { header } = await via(0).call("Txn", { success: puts });
  const watch = via(1).stream("Watch");
  const startRevision = header!.revision + 1n;
  watch.send({ createRequest: { key: bytes("due/"), rangeEnd: bytes("due0"), startRevision } });
  await watch.next();
  const { events } = await watch.next();
  watch.cancel();
  expect(performance.now() - sentMs).toBeGreaterThanOrEqual(3000);
  expect(events.map(({ type, kv }) => [type, kv!.key.toString(), kv!.modRevision])).toEqual([
    [EventType.DELETE, "due/a", startRevision],
    [EventType.DELETE, "due/b", startRevision],
  ]);
});

test("a renewal that races a revoke gets TTL 0 exactly if it came after it", async () => {
  for (let round = 0; round < 30; round++) {
    const ID = await grant(via(round));
    await via(round).put("race", "", { lease: ID });
    const [[renewal], revoke] = await Promise.all([
      via(round + 1).collect("LeaseKeepAlive", { ID }),
      sleep(round % 5).then(() => via(round + 2).call("LeaseRevoke", { ID })),
    ]);
    const cameAfter = renewal!.header!.revision >= revoke.header!.revision;
    expect(renewal!.TTL).toBe(cameAfter ? 0n : 600n);
    expect(await renew(via(round), ID)).toBe(0n);
  }
});

test("negative and large IDs stay exact through a restart", async () => {
  const ids = [-1n, -(2n ** 63n), 2n ** 53n + 1n, 2n ** 63n - 1n];
  for (const ID of ids) {
    expect((await via(0).call("LeaseGrant", { ID, TTL: 600 })).ID).toBe(ID);
    await via(1).put(`exact/${ID}`, "", { lease: ID });
  }
  // A clean stop writes the state out, so that the restart reads the leases from there.
  await cluster.members[2]!.stop();
  await cluster.members[2]!.restart();
  for (const ID of ids) {
    const { keys } = await via(2).call("LeaseTimeToLive", { ID, keys: true });
    expect(keys).toEqual([bytes(`exact/${ID}`)]);
    await via(2).call("LeaseRevoke", { ID });
  }
  for (const position of [0, 1, 2]) expect(await keysByAge(via(position), "exact/")).toEqual([]);
  await cluster.expectAgreement();
});

test("a leader that was paused for longer than the TTL revokes nothing and confirms nothing", async () => {
  const { leader, followers } = await cluster.roles();
  const follower = cluster.rpc(followers[0]);
  const [kept, revoked] = [await grant(follower, 3), await grant(cluster.rpc(leader))];
  keepAlive(follower, kept);
  await follower.put("kept", "here", { lease: kept });
  leader.signal("SIGSTOP");
  await Promise.all([follower.call("LeaseRevoke", { ID: revoked }), sleep(4000)]);
  const lateRenewal = renew(cluster.rpc(leader), revoked);
  leader.signal("SIGCONT");
  expect(await lateRenewal).toBe(0n);

  // Once a newer lease has expired, whatever the old leader had decided has had its chance.
  await follower.put("witness", "", { lease: await grant(cluster.rpc(leader), 2) });
  await expect.poll(() => follower.get("witness")).toBeUndefined();
  expect(await cluster.rpc(leader).get("kept")).toBe("here");
});

test("while the lead goes round, an idle lease expires and a renewed one survives", async () => {
  const [ttlMs, stepMs] = [4000, 500];
  const kept = await grant(via(0), 4);
  keepAlive(via(0), kept);
  await via(0).put("renewed", "here", { lease: kept });
  const sentMs = performance.now();
  await via(0).put("idle", "here", { lease: await grant(via(0), 4) });
  for (let moves = 0; (await via(0).get("idle")) !== undefined; moves++) {
    expect(moves, "gone before twice its TTL").toBeLessThan((2 * ttlMs) / stepMs);
    const leader = await cluster.leader();
    const next = cluster.members[(cluster.members.indexOf(leader) + 1) % 3]!;
    await cluster.rpc(leader).call("MoveLeader", { targetID: await cluster.idOf(next) });
    await sleep(stepMs);
  }
  expect(performance.now() - sentMs).toBeGreaterThanOrEqual(ttlMs);
  expect(await via(0).get("renewed")).toBe("here");
});

test("the leader's death does not start a TTL again", async () => {
  const { leader, followers } = await cluster.roles();
  const survivor = cluster.rpc(followers[0]);
  const ID = await grant(survivor, 100);
  const left = async () => (await survivor.call("LeaseTimeToLive", { ID })).TTL;
  await expect.poll(left).toBeLessThanOrEqual(97n);
  await leader.kill();
  await cluster.leader();
  expect(await left()).toBeLessThanOrEqual(98n);
  await leader.restart();
});
