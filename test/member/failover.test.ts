import { afterEach, expect, test } from "vitest";
import { prefixRange, rangeFields } from "../../src/wire/keys.ts";
import { CompareTarget } from "../../src/wire/messages.ts";
import { sharedCluster, startCluster } from "../support/cluster.ts";
import { Counters } from "../support/counters.ts";
import { bytes } from "../support/rpc.ts";

const cluster = sharedCluster();
// Each test starts with all three members up.
afterEach(() =>
  Promise.all(
    cluster.members.filter(({ isRunning }) => !isRunning).map((member) => member.restart()),
  ),
);

test.each(["SIGKILL", "SIGSTOP", "SIGTERM"] as const)(
  "writes through the followers ride through a %s of the leader, exactly once",
  async (signal) => {
    const { leader, followers } = await cluster.roles();
    await cluster.rpc(leader).call("DeleteRange", rangeFields(prefixRange("counter/")));
    const counters = new Counters(cluster, followers);
    await counters.advance(300);
    leader.signal(signal);
    await cluster.leader(followers);
    await counters.advance(300);
    await counters.stop();
    expect(counters.errors).toEqual([]);
    await counters.expectNoneLostOrDoubled(followers[0]);
    await leader.kill();
  },
);

test("SIGTERM hands over without an election timeout, and exits cleanly", async () => {
  const cluster = await startCluster({ flags: ["--election-timeout=50000"] });
  const { leader, followers } = await cluster.roles();
  expect(await leader.stop()).toEqual({ code: 0, signal: null });
  const successor = await cluster.idOf(await cluster.leader(followers));
  const lines = leader.log
    .trim()
    .split("\n")
    .map((line) => JSON.parse(line));
  // It saw its successor take over, so that was no failover after its exit.
  expect(lines.findLast(({ leader }) => leader !== undefined).leader).toBe(successor.toString(16));
  expect(lines.filter(({ level }) => level !== "info")).toEqual([]);
});

test("MoveLeader moves the lead, and only the leader takes it", async () => {
  const { leader, followers } = await cluster.roles();
  const targetID = await cluster.idOf(followers[0]!);
  await expect(cluster.rpc(followers[1]).call("MoveLeader", { targetID })).rejects.toThrow(
    "etcdserver: not leader",
  );
  await expect(cluster.rpc(leader).call("MoveLeader", { targetID: 7 })).rejects.toThrow(
    "etcdserver: bad leader transferee",
  );
  await cluster.rpc(leader).call("MoveLeader", { targetID });
  expect(await cluster.leader()).toBe(followers[0]);
});

test("concurrent compare-and-set through every member gives each write its own revision", async () => {
  const key = bytes("sum");
  const first = (await cluster.rpc().put("other")) + 1;
  const revisions: bigint[] = [];
  const add = async (rpc = cluster.rpc()) => {
    for (let done = 0; done < 15;) {
      const [kv] = (await rpc.call("Range", { key })).kvs;
      const { succeeded, header } = await rpc.call("Txn", {
        compare: [{ key, target: CompareTarget.MOD, modRevision: kv?.modRevision ?? 0 }],
        success: [
          { requestPut: { key, value: bytes(String(Number(kv?.value.toString() ?? 0) + 1)) } },
        ],
      });
      if (succeeded) done++;
      revisions.push(succeeded ? header!.revision : BigInt(await rpc.put("other")));
    }
  };
  await Promise.all(
    cluster.members.flatMap((member) => [add(cluster.rpc(member)), add(cluster.rpc(member))]),
  );
  expect(await cluster.rpc().get("sum")).toBe("90");
  expect(revisions.map(Number).sort((a, b) => a - b)).toEqual(revisions.map((_, i) => first + i));
});

test("a leader that wakes after it was replaced serves no stale read", async () => {
  const cluster = await startCluster({ flags: ["--election-timeout=500"], proxied: true });
  const { leader, followers } = await cluster.roles();
  await cluster.rpc(leader).put("k", "old");
  // Replies to its heartbeats are held back, and reach it only after it wakes.
  for (const follower of followers) cluster.proxies.block(follower.name, leader.name);
  const earlier = cluster.rpc(leader).get("k");
  leader.signal("SIGSTOP");
  await cluster.rpc(await cluster.leader(followers)).put("k", "new");
  const reads = Array.from({ length: 20 }, () => cluster.rpc(leader).get("k"));
  leader.signal("SIGCONT");
  cluster.proxies.heal();
  expect(new Set(await Promise.all(reads))).toEqual(new Set(["new"]));
  expect(["old", "new"]).toContain(await earlier);
});

test("reads finish across an election with no writes", async () => {
  const { leader, followers } = await cluster.roles();
  await cluster.rpc(leader).put("k", "v");
  const { raftTerm } = await leader.status();
  const readers = followers.map(async (member) => {
    for (let term = raftTerm; term === raftTerm;) {
      const { header, kvs } = await cluster.rpc(member).call("Range", { key: bytes("k") });
      expect(String(kvs[0]?.value)).toBe("v");
      term = header!.raftTerm;
    }
  });
  await leader.kill();
  await Promise.all(readers);
});
