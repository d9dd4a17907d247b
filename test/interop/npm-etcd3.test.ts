import { once } from "node:events";
import { Etcd3, EtcdLeaseInvalidError, EtcdLockFailedError } from "etcd3";
import { expect, onTestFinished, test } from "vitest";
import { sharedCluster } from "../support/cluster.ts";

const cluster = sharedCluster();

function connect(hosts = cluster.endpoints) {
  const client = new Etcd3({ hosts, grpcOptions: { "grpc.enable_http_proxy": 0 } });
  onTestFinished(() => client.close());
  return client;
}

test("puts, lists, compares and deletes", async () => {
  const client = connect().namespace("kv/");
  await client.put("a").value("1");
  const swap = () => client.if("a", "Value", "==", "1").then(client.put("a").value("2")).commit();
  expect([(await swap()).succeeded, (await swap()).succeeded]).toEqual([true, false]);
  await client.stm().transact(async (tx) => tx.put("b").value((await tx.get("a").string())!));
  expect(await client.getAll().strings()).toEqual({ a: "2", b: "2" });
  expect((await client.delete().all()).deleted).toBe("2");
});

test("a lease holds its keys, and its loss is noticed", async () => {
  const client = connect();
  const lease = client.lease(5);
  const lost = once(lease, "lost");
  await lease.put("leased").value("here");
  await once(lease, "keepaliveSucceeded");
  expect(await client.get("leased").string()).toBe("here");
  await client.leaseClient.leaseRevoke({ ID: await lease.grant() });
  expect((await lost)[0]).toBeInstanceOf(EtcdLeaseInvalidError);
  expect(await client.get("leased").string()).toBeNull();
});

test("a lock has one holder", async () => {
  const client = connect();
  const held = await client.lock("lock").acquire();
  await expect(client.lock("lock").acquire()).rejects.toBeInstanceOf(EtcdLockFailedError);
  await held.release();
  expect(await client.lock("lock").do(() => "done")).toBe("done");
});

test("an election passes to the next candidate", async () => {
  const election = connect().election("boss");
  const observer = await election.observe();
  const ann = await election.campaign("ann").wait();
  const bob = election.campaign("bob");
  await expect.poll(() => observer.leader()).toBe("ann");
  await Promise.all([bob.wait(), ann.resign()]);
  await expect.poll(() => observer.leader()).toBe("bob");
  await observer.cancel();
  await bob.resign();
});

test("a watch and a lease outlive the leader that they were opened on", async () => {
  const { leader, followers } = await cluster.roles();
  const urls = [leader, ...followers].map(({ clientUrl }) => clientUrl);
  const watcher = await connect(urls).watch().prefix("watched/").create();
  const seen: string[] = [];
  watcher.on("put", ({ value }) => seen.push(value.toString()));
  const lease = connect(urls).lease(10);
  await lease.put("watched/key").value("before");
  await expect.poll(() => seen).toEqual(["before"]);

  await leader.kill();
  await cluster.rpc().put("watched/other", "after");
  await once(lease, "keepaliveSucceeded");
  await expect.poll(() => seen).toEqual(["before", "after"]);
  expect(await cluster.rpc().get("watched/key")).toBe("before");
  lease.release();
  await watcher.cancel();
  await leader.restart();
});
