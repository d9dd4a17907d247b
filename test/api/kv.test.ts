import { status } from "@grpc/grpc-js";
import { describe, expect, test } from "vitest";
import { SortOrder, SortTarget } from "../../src/wire/messages.ts";
import { sharedCluster, startCluster } from "../support/cluster.ts";
import { bytes } from "../support/rpc.ts";

const cluster = sharedCluster();
const put = (key: string) => ({ requestPut: { key: bytes(key) } });
const remove = (key: string, end = "") => ({
  requestDeleteRange: { key: bytes(key), rangeEnd: bytes(end) },
});
const prefix = (name: string) => ({ key: bytes(`${name}/`), rangeEnd: bytes(`${name}0`) });

test("every header names the cluster, the member, the revision and the term", async () => {
  const revision = BigInt(await cluster.rpc().put("header"));
  const { members, header } = await cluster.rpc().call("MemberList", {});
  for (const member of cluster.members) {
    const reply = await cluster.rpc(member).call("Range", { key: bytes("header") });
    expect(reply.header).toEqual({
      clusterId: header!.clusterId,
      memberId: members.find(({ name }) => name === member.name)!.ID,
      revision,
      raftTerm: (await member.status()).raftTerm,
    });
    expect(reply.header!.raftTerm).toBeGreaterThan(0n);
  }
});

test("Status reports a version of etcd", async () => {
  expect(await cluster.members[0]!.status()).toMatchObject({
    version: "3.7.1",
    storageVersion: "3.7.0",
    errors: [],
  });
});

describe("a bad request gets etcd's error and changes nothing", () => {
  const key = bytes("k");
  const nest = (depth: number): object =>
    depth === 0 ? put("k") : { requestTxn: { success: [nest(depth - 1)] } };
  const many = (count: number) => Array.from({ length: count }, (_, i) => put(`k${i}`));
  test.each([
    ["Put", {}, "key is not provided"],
    ["Range", {}, "key is not provided"],
    ["DeleteRange", {}, "key is not provided"],
    ["Txn", { compare: [{}], success: [put("k")] }, "key is not provided"],
    ["Put", { key, value: key, ignoreValue: true }, "value is provided"],
    ["Put", { key, lease: 1, ignoreLease: true }, "lease is provided"],
    ["Txn", { success: [put("a"), { requestPut: { key, ignoreValue: true } }] }, "key not found"],
    ["Txn", { success: [put("a"), {}] }, "key not found"],
    ["Range", { key, sortOrder: 7 }, "invalid sort option"],
    ["Put", { key, value: Buffer.alloc(1_600_000) }, "request is too large"],
    ["Txn", { success: many(129) }, "too many operations in txn request"],
    [
      "Txn",
      { success: [...many(100), { requestTxn: { failure: many(28) } }] },
      "too many operations in txn request",
    ],
    ["Txn", { failure: [put("k"), put("k")] }, "duplicate key given in txn request"],
    [
      "Txn",
      { success: [put("k"), remove("a", "c"), remove("b", "z")] },
      "duplicate key given in txn request",
    ],
    ["Txn", { success: [nest(3), put("k")] }, "duplicate key given in txn request"],
  ] as const)("%s %#: %s", async (method, request, text) => {
    const before = await cluster.rpc().put("fence");
    await expect(cluster.rpc().call(method, request as never)).rejects.toMatchObject({
      code: status.INVALID_ARGUMENT,
      details: `etcdserver: ${text}`,
    });
    expect(await cluster.rpc().put("fence")).toBe(before + 1);
  });

  test("bytes that are no request", async () => {
    await expect(cluster.rpc().call("Txn", Buffer.from([0x12, 0x7f, 1]))).rejects.toMatchObject({
      code: status.INTERNAL,
    });
  });

  test("a message far past the limit", async () => {
    await expect(cluster.rpc().put("k", Buffer.alloc(3_000_000))).rejects.toMatchObject({
      code: status.RESOURCE_EXHAUSTED,
    });
  });
});

test("a limit applies after a sort that was not given an order", async () => {
  for (const key of ["c", "b", "d", "a"]) await cluster.rpc().put(`sort/${key}`);
  const { kvs } = await cluster
    .rpc()
    .call("Range", { ...prefix("sort"), sortTarget: SortTarget.MOD, limit: 1 });
  expect(kvs.map(({ key }) => String(key))).toEqual(["sort/c"]);
});

describe("RangeStream", () => {
  const keysOf = (chunks: { rangeResponse: { kvs: { key: Buffer }[] } | null }[]) =>
    chunks.flatMap(({ rangeResponse }) => rangeResponse!.kvs.map(({ key }) => String(key)));
  const names = Array.from({ length: 60 }, (_, i) => `stream/${100 + i}`);

  test("sends bounded chunks of one revision, and the totals last", async () => {
    const rpc = cluster.rpc();
    await Promise.all(names.map((name) => rpc.put(name, Buffer.alloc(100_000))));
    const revision = await rpc.put("fence");
    await rpc.call("DeleteRange", { key: bytes(names[59]!) });
    const chunks = await rpc.collect("RangeStream", { ...prefix("stream"), revision });
    const responses = chunks.map(({ rangeResponse }) => rangeResponse!);
    expect(keysOf(chunks)).toEqual(names);
    expect(responses[0]!.kvs).toHaveLength(10);
    expect(Math.max(...responses.map(({ kvs }) => kvs.length))).toBe(15);
    expect(responses.pop()).toMatchObject({
      count: 60n,
      more: false,
      header: { revision: BigInt(revision + 1) },
    });
    for (const response of responses) expect(response).toMatchObject({ header: null, count: 0n });
  });

  test.each([
    [{ limit: 25, keysOnly: true }, 25, { count: 59n, more: true }],
    [{ countOnly: true }, 0, { count: 59n, more: false }],
    [{ key: bytes(names[3]!), rangeEnd: bytes("") }, 1, { count: 1n }],
    [prefix("absent"), 0, { count: 0n }],
  ])("follows the options of a range (%#)", async (options, keys, totals) => {
    const chunks = await cluster.rpc().collect("RangeStream", { ...prefix("stream"), ...options });
    expect(keysOf(chunks)).toHaveLength(keys);
    expect(chunks.at(-1)!.rangeResponse).toMatchObject(totals);
  });

  test.each([
    [{ sortOrder: SortOrder.DESCEND }, "custom sort orders"],
    [{ minModRevision: 1 }, "revision filters"],
  ])("refuses %o", async (options, feature) => {
    await expect(
      cluster.rpc().collect("RangeStream", { ...prefix("stream"), ...options }),
    ).rejects.toMatchObject({
      code: status.UNIMPLEMENTED,
      details: `RangeStream does not support ${feature}`,
    });
  });
});

test("without a majority, only serializable reads are answered", async () => {
  const lone = await startCluster({ flags: ["--election-timeout=500"] });
  const [survivor, ...others] = lone.members;
  const rpc = lone.rpc(survivor);
  await rpc.put("k", "v");
  await Promise.all(others.map((member) => member.kill()));
  expect(await rpc.get("k", { serializable: true })).toBe("v");
  const timedOut = { code: status.UNAVAILABLE, details: "etcdserver: request timed out" };
  await Promise.all([
    expect(rpc.get("k")).rejects.toMatchObject(timedOut),
    expect(rpc.put("k", "w")).rejects.toMatchObject(timedOut),
    expect(rpc.call("Txn", { compare: [{ key: bytes("k") }] })).rejects.toMatchObject(timedOut),
  ]);
  await expect(
    rpc.call("Range", { key: bytes("k") }, { metadata: { hasleader: "true" } }),
  ).rejects.toMatchObject({
    details: "etcdserver: no leader",
  });
  const health = await fetch(`${survivor!.clientUrl}/health`);
  expect([health.status, await health.json()]).toEqual([
    503,
    { health: "false", reason: "RAFT NO LEADER" },
  ]);
});
