import { expect, test } from "vitest";
import { startCluster } from "../support/cluster.ts";
import { grant } from "../support/leases.ts";
import { bytes } from "../support/rpc.ts";
import { LEADER_KEY, STATUS_KEY, TTL_SECONDS, startPatroni } from "./patroni.ts";

const patience = { timeout: 90_000, interval: 500 };

test("Patroni's primary outlives the store's leader, and is replaced when it dies", async () => {
  const cluster = await startCluster();
  const nodes = await Promise.all(["a", "b"].map((name) => startPatroni(name, cluster.endpoints)));
  const roles = () => Promise.all(nodes.map((node) => node.role()));
  await expect.poll(async () => (await roles()).sort(), patience).toEqual(["primary", "replica"]);
  if ((await nodes[0]!.role()) !== "primary") nodes.reverse();
  const [primary, replica] = [nodes[0]!, nodes[1]!];
  const leaderKey = async () =>
    (await cluster.rpc().call("Range", { key: bytes(LEADER_KEY) })).kvs[0];
  const elected = await leaderKey();
  expect(elected!.value.toString()).toBe(primary.name);
  await primary.sql("create table notes (note text)");
  const startedAt = await primary.sql("select pg_postmaster_start_time()");

  // Patroni keeps to one member, so each is killed in turn, and each as the leader.
  const witness = await grant(cluster.rpc(), TTL_SECONDS);
  const expiry = async () => (await cluster.rpc().call("LeaseTimeToLive", { ID: witness })).TTL;
  for (const member of cluster.members) {
    const targetID = await cluster.idOf(member);
    await cluster.rpc(await cluster.leader()).call("MoveLeader", { targetID });
    await member.kill();
    // The primary publishes its position in the log, which shows that it has found a survivor.
    const position = await cluster.rpc().get(STATUS_KEY);
    await primary.sql("truncate notes");
    await expect.poll(() => cluster.rpc().get(STATUS_KEY), patience).not.toBe(position);
    await member.restart();
  }
  await expect.poll(expiry, patience).toBe(-1n);
  expect(await leaderKey()).toEqual(elected);
  expect(await primary.sql("select pg_postmaster_start_time()")).toBe(startedAt);
  await primary.sql("insert into notes values ('before')");
  await expect.poll(() => replica.sql("select * from notes"), patience).toBe("before");

  await primary.kill();
  await expect.poll(replica.role, patience).toBe("primary");
  expect((await leaderKey())!.value.toString()).toBe(replica.name);
  await replica.sql("insert into notes values ('after')");
  expect(await replica.sql("select * from notes")).toBe("before\nafter");
}, 300_000);
