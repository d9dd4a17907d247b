// The limits of docs/limits.md that no test of a single part meets.
import { once } from "node:events";
import { connect } from "node:http2";
import { status } from "@grpc/grpc-js";
import protobuf from "protobufjs";
import { expect, onTestFinished, test } from "vitest";
import { codecs } from "../../src/wire/schema.ts";
import { sharedCluster } from "../support/cluster.ts";
import { bytes } from "../support/rpc.ts";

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

test("a client is told how many streams its connection may have", async () => {
  const session = connect(cluster.endpoints[0]);
  onTestFinished(() => session.destroy());
  const [settings] = await once(session, "remoteSettings");
  expect(settings.maxConcurrentStreams).toBe(77);
});
