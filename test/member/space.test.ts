import { randomBytes } from "node:crypto";
import { readdirSync, statSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { AlarmAction, AlarmType } from "../../src/wire/messages.ts";
import { QUORATE, limitedQuorate, startCluster } from "../support/cluster.ts";
import type { MemberProcess } from "../support/cluster.ts";
import { Counters } from "../support/counters.ts";
import { bytes } from "../support/rpc.ts";

const NO_SPACE = "etcdserver: mvcc: database space exceeded";
const everything = { key: bytes("\0"), rangeEnd: bytes("\0") };

async function writeUntilRefused(write: (round: number) => Promise<unknown>) {
  for (let round = 0; round < 100_000; round++) await write(round);
}

function stateBytes({ dataDir }: MemberProcess) {
  const sizeOf = (name: string) =>
    statSync(join(dataDir, "state", name), { throwIfNoEntry: false })?.size ?? 0;
  return readdirSync(join(dataDir, "state")).reduce((sum, name) => sum + sizeOf(name), 0);
}

test("one member's quota raises one alarm for all, until space is freed and it is cleared", async () => {
  const cluster = await startCluster({
    flags: (_, position) => (position === 0 ? ["--quota-backend-bytes=1000000"] : []),
  });
  const [small, roomy] = cluster.members.map((member) => cluster.rpc(member));
  await expect(writeUntilRefused((i) => small!.put(`k${i}`, Buffer.alloc(50_000)))).rejects.toThrow(
    NO_SPACE,
  );
  const alarm = { memberID: await cluster.idOf(cluster.members[0]!), alarm: AlarmType.NOSPACE };
  expect((await roomy!.call("Alarm", {})).alarms).toEqual([alarm]);
  expect((await roomy!.call("Status", {})).errors).toEqual([
    `memberID:${alarm.memberID} alarm:NOSPACE`,
  ]);
  await expect(roomy!.put("k")).rejects.toThrow(NO_SPACE);
  await expect(roomy!.call("LeaseGrant", { TTL: 5 })).rejects.toThrow(NO_SPACE);
  const nested = { failure: [{ requestTxn: { success: [{ requestPut: { key: bytes("k") } }] } }] };
  await expect(roomy!.call("Txn", nested)).rejects.toThrow(NO_SPACE);
  expect(await small!.get("k0")).toHaveLength(50_000);
  await cluster.expectAgreement();

  const { header } = await small!.call("DeleteRange", everything);
  await small!.call("Compact", { revision: header!.revision });
  await small!.call("Defragment", {});
  await roomy!.call("Alarm", { action: AlarmAction.DEACTIVATE, ...alarm });
  await small!.put("k", Buffer.alloc(500_000));
  await cluster.expectAgreement();
  await expect
    .poll(async () => (await small!.call("Hash", {})).hash === (await roomy!.call("Hash", {})).hash)
    .toBe(true);
});

test("tiny puts meet NOSPACE before the index fills the heap", async () => {
  const cluster = await startCluster({
    size: 1,
    command: [QUORATE[0]!, "--max-old-space-size=128", QUORATE[1]!],
    flags: ["--max-txn-ops=2000"],
  });
  const rpc = cluster.rpc();
  const puts = (round: number) =>
    Array.from({ length: 2000 }, (_, i) => ({ requestPut: { key: bytes(`${round}/${i}`) } }));
  await expect(
    writeUntilRefused((round) => rpc.call("Txn", { success: puts(round) })),
  ).rejects.toThrow(NO_SPACE);
  expect(cluster.members[0]!.log).toContain("its share of the heap");
  // There is still room to start again, and to delete it all.
  await cluster.members[0]!.restart();
  expect((await rpc.call("DeleteRange", everything)).deleted).toBeGreaterThan(100_000n);
});

test("automatic compaction runs, and the disk space comes back by itself", async () => {
  const cluster = await startCluster({ size: 1, flags: ["--auto-compaction-retention=1s"] });
  const member = cluster.members[0]!;
  let revision = 0;
  for (let i = 0; i < 40; i++) revision = await cluster.rpc().put(`k${i}`, randomBytes(1_000_000));
  await expect.poll(() => stateBytes(member)).toBeGreaterThan(40_000_000);
  await cluster.rpc().call("DeleteRange", everything);
  await expect.poll(() => stateBytes(member)).toBeLessThan(1_000_000);
  await expect(cluster.rpc().get("k0", { revision })).rejects.toThrow("has been compacted");
});

test("SIGTERM during a Defragment stops the member cleanly, and loses nothing", async () => {
  const cluster = await startCluster({ size: 1 });
  const [member, rpc] = [cluster.members[0]!, cluster.rpc()];
  const kept = randomBytes(500).toString("hex");
  await Promise.all(Array.from({ length: 24 }, () => rpc.put("k", randomBytes(1_000_000))));
  await rpc.call("Compact", { revision: await rpc.put("k", kept) });
  const outcomes = Array.from({ length: 3 }, () =>
    rpc.call("Defragment", {}).then(
      () => "done",
      ({ details }) => details,
    ),
  );
  // Calls on one connection start in order, so the others are under way after this one.
  await rpc.call("Status", {});
  expect(await member.stop()).toEqual({ code: 0, signal: null });
  for (const outcome of outcomes) expect(await outcome).toMatch(/^done$|server stopped/);
  await member.restart();
  expect(member.log).not.toMatch(/"level":"(warn|error)"/);
  expect(await rpc.get("k")).toBe(kept);
  await rpc.call("Defragment", {});
  await expect.poll(() => stateBytes(member)).toBeLessThan(1_000_000);
});

test("a full disk stops the member with one line, and loses no acknowledged write", async () => {
  const cluster = await startCluster({ size: 1, command: limitedQuorate("-f 4096") });
  const member = cluster.members[0]!;
  const counters = new Counters(cluster, [member], { valueBytes: 10_000 });
  expect((await member.exited).code).toBe(1);
  expect(member.log).toMatch(/^quorate: cannot write to .*free some space/m);
  member.launch = { ...member.launch, command: QUORATE };
  await member.restart();
  await counters.advance(10);
  await counters.stop();
  await counters.expectNoneLostOrDoubled();
});

test("Downgrade is refused, with the way back to etcd", async () => {
  const cluster = await startCluster({ size: 1 });
  await expect(cluster.rpc().call("Downgrade", { version: "3.6" })).rejects.toThrow(
    "restore a backup into etcd",
  );
});
