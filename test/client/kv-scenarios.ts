import { expect, expectTypeOf, test } from "vitest";
import { ClosedError, CompactedError, UnavailableError } from "../../src/client/index.ts";
import { UnknownOutcomeError, compare, isEtcdError, op } from "../../src/client/index.ts";
import type { GetResult, PutResult } from "../../src/client/index.ts";
import type { TestCluster } from "../support/cluster.ts";
import { Relay } from "./relay.ts";
import { freshPrefix, open, take } from "./rig.ts";

export function kvScenarios(cluster: TestCluster) {
  test("puts, gets and deletes text and bytes", async () => {
    const client = open(cluster.endpoints);
    const key = `${freshPrefix()}é`;
    const first = await client.put(key, "one");
    const second = await client.put(Buffer.from(key), Uint8Array.of(0, 255), { prevKv: true });
    expect(String(second.prevKv?.value)).toBe("one");
    expect(second.header.memberId).toBe(await cluster.idOf(cluster.members[0]!));
    expect((await client.get(key)).kv).toEqual({
      key: Buffer.from(key),
      value: Buffer.of(0, 255),
      createRevision: first.header.revision,
      modRevision: second.header.revision,
      version: 2,
      lease: 0n,
    });
    const past = await client.get(key, { revision: first.header.revision, serializable: true });
    expect(String(past.value)).toBe("one");
    expect(await client.delete(key, { prevKv: true })).toMatchObject({
      deleted: 1,
      prevKvs: [{ version: 2 }],
    });
    expect((await client.get(key)).value).toBeUndefined();
  });

  test("lists and deletes ranges", async () => {
    const client = open(cluster.endpoints);
    const prefix = freshPrefix();
    for (const name of "bca") await client.put(prefix + name, name);
    const values = async (query: Parameters<typeof client.list>[0]) =>
      (await client.list(query)).kvs.map((kv) => String(kv.value)).join("");
    expect(await values({ prefix })).toBe("abc");
    expect(await values({ prefix, descending: true })).toBe("cba");
    expect(await values({ prefix, sortBy: "createRevision" })).toBe("bca");
    expect(await values({ from: `${prefix}a`, to: `${prefix}c` })).toBe("ab");
    expect(await values({ key: `${prefix}b` })).toBe("b");
    expect(await values({ prefix, keysOnly: true })).toBe("");
    expect(await client.list({ prefix, limit: 1 })).toMatchObject({ count: 3, more: true });
    expect(await client.list({ prefix, countOnly: true })).toMatchObject({ count: 3, kvs: [] });
    expect((await client.delete({ prefix })).deleted).toBe(3);
  });

  test("an end is refused where it would be ignored", async () => {
    const client = open(cluster.endpoints);
    const prefix = freshPrefix();
    await client.put(`${prefix}z`, "");
    for (const range of [{ prefix }, { key: `${prefix}z` }]) {
      // @ts-expect-error: only `from` takes `to`.
      const deletion = client.delete({ ...range, to: `${prefix}m` });
      await expect(deletion).rejects.toThrow("to goes only with from");
    }
    expect((await client.list({ prefix })).count).toBe(1);
  });

  test("pages show one revision, whatever is written meanwhile", async () => {
    const client = open(cluster.endpoints);
    const prefix = freshPrefix();
    for (const name of "abcde") await client.put(prefix + name, name);
    const pages: string[] = [];
    for await (const { kvs } of client.pages({ prefix, pageSize: 2 })) {
      pages.push(kvs.map((kv) => String(kv.value)).join(""));
      await client.put(`${prefix}e`, "changed");
      await client.delete(`${prefix}c`);
    }
    expect(pages).toEqual(["ab", "cd", "e"]);
  });

  test("a transaction's results are typed by the branch that ran", async () => {
    const client = open(cluster.endpoints);
    const key = freshPrefix();
    const create = () =>
      client.txn({
        when: [compare(key, "version", "=", 0)],
        success: [op.put(key, "mine")],
        failure: [op.get(key), op.txn({ when: [compare(key, "value", "=", "mine")] })],
      });
    const first = await create();
    if (!first.succeeded) throw new Error("the key was new");
    expectTypeOf(first.results).toEqualTypeOf<[PutResult]>();
    const second = await create();
    if (second.succeeded) throw new Error("the key was there");
    expectTypeOf(second.results[0]).toEqualTypeOf<GetResult>();
    expect(String(second.results[0].value)).toBe("mine");
    expect(second.results[1].succeeded).toBe(true);
  });

  test("errors are typed", async () => {
    const client = open(cluster.endpoints);
    const { header } = await client.put(freshPrefix(), "");
    await client.compact(header.revision);
    await expect(client.get("a", { revision: 1 })).rejects.toBeInstanceOf(CompactedError);
    const error = await client.put("a", "", { lease: 7n }).catch((error) => error);
    expect(isEtcdError(error, "leaseNotFound")).toBe(true);
    await client.close();
    await expect(client.put("a", "")).rejects.toBeInstanceOf(ClosedError);
    await expect(client.get("a")).rejects.toBeInstanceOf(ClosedError);
  });

  test("calls any method, streaming ones too", async () => {
    const client = open(cluster.endpoints);
    expect((await client.call("MemberList")).members).toHaveLength(cluster.members.length);
    const name = Buffer.from(freshPrefix());
    const { leader } = await client.call("Campaign", { name, value: Buffer.from("1") });
    const values: string[] = [];
    for await (const { kv } of client.stream("Observe", { name })) {
      if (values.push(String(kv?.value)) === 2) break;
      await client.call("Proclaim", { leader, value: Buffer.from("2") });
    }
    expect(values).toEqual(["1", "2"]);
  });

  test("a refusal by the Lock or Election service is final, though it has no code", async () => {
    const client = open(cluster.endpoints, { timeoutMs: 5000 });
    const member = async () => (await client.get("a")).header.memberId;
    const before = await member();
    const name = Buffer.from(freshPrefix());
    const noLease = await client.call("Lock", { name, lease: 7n }).catch((error) => error);
    expect(noLease.message).toBe("etcdserver: requested lease not found");
    await expect(client.call("Proclaim")).rejects.toThrow(/^"leader" field must be provided$/);
    await expect(client.call("Unlock")).rejects.toThrow(/^etcdserver: key is not provided$/);
    expect(await member()).toBe(before);
  });

  test("a write whose reply is lost is reported unknown and not sent again; a read is", async () => {
    const relay = await Relay.before(cluster.endpoints[0]!);
    const [client, witness] = [open(relay.url), open(cluster.endpoints)];
    const key = freshPrefix();
    await client.put(key, "0");
    relay.dropsReplies = true;
    const read = client.txn({ success: [op.get(key)] });
    const write = client.txn({ success: [op.put(key, "1")] }).catch((error) => error);
    await expect.poll(async () => (await witness.get(key)).kv?.version).toBe(2);
    relay.reset();
    expect(await write).toBeInstanceOf(UnknownOutcomeError);
    expect(await read).toMatchObject({ results: [{ kv: { version: 2 } }] });
    expect((await client.get(key)).kv?.version).toBe(2);
  });

  test("the client reads on while its writes are backed up, or two could deadlock", async () => {
    const relay = await Relay.before(cluster.endpoints[0]!);
    const [client, writer] = [open(relay.url, { silenceMs: 600_000 }), open(cluster.endpoints)];
    const key = freshPrefix();
    const watch = client.watch({ key });
    await watch.created;
    relay.stallRequests();
    for (let n = 0; n < 8; n++) client.put(key, Buffer.alloc(1e6)).catch(() => {});
    for (const version of [1, 2, 3]) {
      await writer.put(key, "");
      expect(await take(watch, 1)).toMatchObject([{ version }]);
    }
  });

  test("a read leaves a member that falls silent", async () => {
    const relay = await Relay.before(cluster.endpoints[0]!);
    const client = open([relay.url, cluster.endpoints[1]!], { silenceMs: 1000 });
    await client.get("a");
    relay.silence();
    expect((await client.get("a")).header.memberId).toBe(await cluster.idOf(cluster.members[1]!));
  });

  test("a write passes over endpoints that are down or silent", async () => {
    const [down, silent] = await Promise.all(cluster.endpoints.map((url) => Relay.before(url)));
    down!.cut();
    silent!.silence();
    const client = open([down!.url, silent!.url, cluster.endpoints[2]!]);
    const key = freshPrefix();
    await client.put(key, "");
    expect((await client.get(key)).kv?.version).toBe(1);
  });

  test("a write that no member took says so, with the cause", async () => {
    const relay = await Relay.before(cluster.endpoints[0]!);
    relay.cut();
    const error = await open(relay.url)
      .put("a", "", { timeoutMs: 1500 })
      .catch((error) => error);
    expect(error).toBeInstanceOf(UnavailableError);
    expect(error.message).toContain(`cannot reach ${relay.url}`);
  });

  test("a signal stops a call, and leaves a sent write in doubt", async () => {
    const relay = await Relay.before(cluster.endpoints[0]!);
    const client = open(relay.url);
    const reason = new Error("enough");
    await expect(client.put("a", "", { signal: AbortSignal.abort(reason) })).rejects.toBe(reason);
    await client.get("a");
    relay.silence();
    const stop = new AbortController();
    const { signal } = stop;
    const calls = Promise.allSettled([
      client.get("a", { signal }),
      client.put("a", "", { signal }),
    ]);
    stop.abort(reason);
    expect(await calls).toMatchObject([
      { reason },
      { reason: { name: "UnknownOutcomeError", cause: reason } },
    ]);
  });
}
