import { once } from "node:events";
import { readFileSync } from "node:fs";
import { expect, onTestFinished, test } from "vitest";
import { MiB } from "../../src/base/bytes.ts";
import { CommandKind } from "../../src/member/entries.ts";
import { MAX_WAITING_BYTES, MAX_WAITING_COMMANDS, Proposer } from "../../src/member/proposer.ts";
import { codecs } from "../../src/wire/schema.ts";
import { startCluster } from "../support/cluster.ts";
import type { MemberProcess } from "../support/cluster.ts";
import { ManualClock } from "../support/manual-clock.ts";
import { Rpc, bytes } from "../support/rpc.ts";
import { framed, rawSession } from "../transport/raw-grpc.ts";

test.each([
  ["number", MAX_WAITING_COMMANDS, 1],
  ["size", MAX_WAITING_BYTES / MiB, MiB],
])("waiting proposals are limited in %s, but renewals pass", async (_, count, size) => {
  const proposer = new Proposer(1n, new ManualClock(), 7000);
  const request = Buffer.alloc(size);
  const propose = (kind = CommandKind.Put) =>
    proposer.propose({ kind, request, caller: undefined }).catch(({ message }) => message);
  const waiting = Array.from({ length: count }, () => propose());
  expect(await propose()).toBe("etcdserver: too many requests");
  waiting.push(propose(CommandKind.LeaseRenew));
  proposer.stop();
  expect(new Set(await Promise.all(waiting))).toEqual(new Set(["etcdserver: server stopped"]));
  void propose();
  expect(proposer.waitingCommands).toBe(1);
});

const peakBytes = ({ pid }: MemberProcess) =>
  1024 * Number(/VmHWM:\s*(\d+)/.exec(readFileSync(`/proc/${pid}/status`, "utf8"))![1]);

test("a flood of large writes is refused in part, with no election and in bounded memory", async () => {
  const FLOOD_MIB = 1500;
  const cluster = await startCluster();
  const { leader } = await cluster.roles();
  const { raftTerm } = await leader.status();
  const put = codecs.PutRequest.encode({ key: bytes("flood"), value: Buffer.alloc(MiB) });
  const clients = Array.from({ length: 4 }, () => new Rpc(leader.clientUrl));
  onTestFinished(() => clients.forEach((client) => client.close()));
  const outcomes = await Promise.all(
    Array.from({ length: FLOOD_MIB }, (_, i) =>
      clients[i % clients.length].call("Put", put, { timeoutMs: 100_000 }).then(
        () => "done",
        ({ details }) => details.replace("etcdserver: ", ""),
      ),
    ),
  );
  const count = (outcome: string) => outcomes.filter((each) => each === outcome).length;
  const [done, refused, unsure] = ["done", "too many requests", "request timed out"].map(count);
  expect(done + refused + unsure, [...new Set(outcomes)].join()).toBe(FLOOD_MIB);
  expect(Math.min(done, refused)).toBeGreaterThan(0);

  await cluster.rpc(leader).put("after");
  const { kvs } = await cluster.rpc(leader).call("Range", { key: bytes("flood"), keysOnly: true });
  expect(Number(kvs[0].version)).toBeGreaterThanOrEqual(done);
  expect(Number(kvs[0].version)).toBeLessThanOrEqual(done + unsure);
  for (const member of cluster.members) {
    expect((await member.status()).raftTerm, member.log).toBe(raftTerm);
    expect(peakBytes(member)).toBeLessThan(FLOOD_MIB * MiB);
  }
});

test("large responses that nobody reads are refused past their limit, until they are dropped", async () => {
  const cluster = await startCluster({ size: 1 });
  const rpc = cluster.rpc();
  await rpc.put("wide", Buffer.alloc(MiB));
  const ranges = Array(120).fill({ requestRange: { key: bytes("wide") } });
  const read = { success: ranges };
  const write = { success: [{ requestPut: { key: bytes("mark") } }, ...ranges] };
  const { session, call } = await rawSession(new URL(cluster.endpoints[0]));
  // Eight of 120 MiB leave no room for a ninth.
  const unread = [read, write, read, write, read, write, read, write].map((txn) =>
    once(call("Txn").end(framed(codecs.TxnRequest.encode(txn))), "response"),
  );
  await Promise.all(unread);
  for (const txn of [read, write]) {
    await expect(rpc.call("Txn", txn)).rejects.toThrow("too many large responses are unread");
  }
  expect((await rpc.call("Range", { key: bytes("mark") })).kvs[0].version).toBe(5n);
  session.destroy();
  const outcome = () => rpc.call("Txn", read).then(({ responses }) => responses.length, String);
  await expect.poll(outcome).toBe(120);
});
