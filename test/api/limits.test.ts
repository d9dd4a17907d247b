// The limits of docs/limits.md that no test of a single part meets.
import { once } from "node:events";
import { connect } from "node:http2";
import { status } from "@grpc/grpc-js";
import protobuf from "protobufjs";
import { expect, onTestFinished, test } from "vitest";
import { MAX_UNANSWERED_RENEWALS, leaseHandlers } from "../../src/api/lease.ts";
import { deferred } from "../../src/base/deferred.ts";
import { codecs } from "../../src/wire/schema.ts";
import { sharedCluster } from "../support/cluster.ts";
import { Rpc, bytes } from "../support/rpc.ts";

const cluster = sharedCluster({ size: 1, flags: ["--max-concurrent-streams=77"] });
const get = { requestRange: { key: bytes("key") } };
const txnOf = (...success: object[]) => ({ requestTxn: { success } });
const send = ({ requestTxn }) => cluster.rpc().call("Txn", requestTxn);
const tooManyOps = {
  code: status.INVALID_ARGUMENT,
  details: "etcdserver: too many operations in txn request",
};

test("transactions nest, but not past 128 levels", async () => {
  // protobufjs does not encode this deep. Field 2 is a Txn's success, and field 4 a nested Txn.
  const wrap = (field: number, inner: Uint8Array) =>
    Buffer.from(
      protobuf.Writer.create()
        .uint32(field * 8 + 2)
        .bytes(inner)
        .finish(),
    );
  const nest = (depth: number): Buffer =>
    depth === 1 ? codecs.TxnRequest.encode({ success: [get] }) : wrap(2, wrap(4, nest(depth - 1)));
  expect(await cluster.rpc().call("Txn", nest(40))).toMatchObject({ succeeded: true });
  for (const depth of [129, 2000]) {
    await expect(cluster.rpc().call("Txn", nest(depth))).rejects.toMatchObject(tooManyOps);
  }
});

test("all levels of a transaction together hold at most 16,384 operations", async () => {
  const both = (operations: object[]) => ({
    requestTxn: { success: operations, failure: operations },
  });
  const full = both(Array(64).fill(both(Array(64).fill(get))));
  expect((await send(full)).responses).toHaveLength(64);
  const deeper = txnOf(...Array(30).fill(txnOf(...Array(30).fill(txnOf(...Array(30).fill(get))))));
  await expect(send(deeper)).rejects.toMatchObject(tooManyOps);
});

test("a response of over 2 GiB is refused", async () => {
  for (let i = 0; i < 18; i++) await cluster.rpc().put(`large/${i}`, Buffer.alloc(1_000_000));
  const all = { requestRange: { key: bytes("large/"), rangeEnd: bytes("large0") } };
  await expect(send(txnOf(...Array(128).fill(all)))).rejects.toMatchObject({
    code: status.RESOURCE_EXHAUSTED,
    details: expect.stringContaining("ask for fewer keys"),
  });
});

test("large responses that are asked for together all arrive, and small calls pass them", async () => {
  const value = Buffer.alloc(1_000_000, "v");
  await cluster.rpc().put("wide", value);
  const large = txnOf(...Array(48).fill({ requestRange: { key: bytes("wide") } })).requestTxn;
  const readers = Array.from({ length: 4 }, () => new Rpc(cluster.endpoints[0]));
  onTestFinished(() => readers.forEach((reader) => reader.close()));
  let arrived = 0;
  const replies = readers.map((reader) => reader.call("Txn", large).finally(() => arrived++));
  await cluster.rpc().get("small");
  expect(arrived).toBeLessThan(readers.length);
  for (const { responses } of await Promise.all(replies)) {
    const whole = responses.filter(({ responseRange }) => responseRange.kvs[0].value.equals(value));
    expect(whole.length).toBe(48);
  }
});

test("a stream may have only so many unanswered renewals, and each answer makes room", async () => {
  const [first, stuck] = [Promise.resolve(bytes("renewed")), new Promise(() => {})];
  let proposed = 0;
  const member = { propose: () => (proposed++ === 0 ? first : stuck) };
  const answered = deferred();
  const responses = { send: answered.resolve, end() {} };
  const stream = leaseHandlers({ member }).LeaseKeepAlive.open(responses, {});
  const request = codecs.LeaseKeepAliveRequest.encode({ ID: 1 });
  for (let i = 0; i < MAX_UNANSWERED_RENEWALS; i++) stream.onRequest(request);
  await answered.promise;
  stream.onRequest(request);
  expect(() => stream.onRequest(request)).toThrow("etcdserver: too many requests");
  expect(proposed).toBe(MAX_UNANSWERED_RENEWALS + 1);
});

test("a client is told how many streams its connection may have", async () => {
  const session = connect(cluster.endpoints[0]);
  onTestFinished(() => session.destroy());
  const [settings] = await once(session, "remoteSettings");
  expect(settings.maxConcurrentStreams).toBe(77);
});
