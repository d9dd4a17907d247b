import { readFileSync } from "node:fs";
import { beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { UNREAD_MS, streamed } from "../../src/api/service.ts";
import { impatient } from "../../src/api/snapshot.ts";
import { saveBackup } from "../../src/backup/save.ts";
import { snapshotStatus } from "../../src/backup/status.ts";
import { DAMAGED, fill, scenario, timesOf } from "../simulation/scenario.ts";
import { sharedCluster, startCluster } from "../support/cluster.ts";
import { ManualClock } from "../support/manual-clock.ts";
import { Rpc, bytes } from "../support/rpc.ts";
import { load } from "./bolt-files.ts";
import { backUp, contentsOf, populate, restoredCluster, toFile } from "./rig.ts";

const revisionOf = async (file: string) => (await snapshotStatus(file, {})).revision;

describe("while the store changes", () => {
  const cluster = sharedCluster({ size: 1 });

  /** The store is larger than all buffers on the way, so the member is left in mid-backup. */
  async function beginBackup() {
    const rpc = new Rpc(cluster.endpoints[0]!);
    onTestFinished(() => rpc.close());
    const stream = rpc.stream("Snapshot");
    stream.send({});
    stream.end();
    return { stream, first: await stream.next() };
  }

  async function overwriteBallast() {
    let revision = 0;
    for (let key = 0; key < 40; key++) {
      revision = await cluster.rpc().put(`ballast/${key}`, Buffer.alloc(1_000_000, revision));
    }
    return revision;
  }

  beforeAll(async () => {
    await populate(cluster.rpc());
    await overwriteBallast();
  });

  test("a backup holds the instant of its start, whatever is written or compacted", async () => {
    const rpc = cluster.rpc();
    const before = await contentsOf(rpc);
    const { stream, first } = await beginBackup();
    await rpc.call("LeaseRevoke", { ID: 7 });
    await rpc.call("Compact", { revision: await overwriteBallast() });
    const responses = [first];
    for await (const response of stream) responses.push(response);

    const file = await toFile(responses.map(({ blob }) => blob));
    expect(Number(first.remainingBytes) + first.blob.length).toBe(readFileSync(file).length);
    expect(responses.at(-1)!.remainingBytes).toBe(0n);
    expect(await contentsOf((await restoredCluster([file])).rpc())).toEqual(before);
  });

  test("the file is the same before and after a sweep, which a cancel sets free", async () => {
    const rpc = cluster.rpc();
    const { stream } = await beginBackup();
    const revision = await overwriteBallast();
    let isSwept = false;
    const swept = rpc.call("Compact", { revision, physical: true }).then(() => (isSwept = true));
    await expect
      .poll(async () => Number((await rpc.call("HashKV", {})).compactRevision))
      .toBe(revision);
    const unswept = await snapshotRecords(rpc);
    expect(isSwept).toBe(false);
    stream.cancel();
    await swept;
    expect(await snapshotRecords(rpc)).toEqual(unswept);
  });

  test("a name too long for the file fails the backup, and not the member", async () => {
    const name = "n".repeat(40_000);
    await cluster.rpc().call("RoleAdd", { name });
    await expect(backUp(cluster.rpc())).rejects.toThrow("name is over 32768 bytes");
    await cluster.rpc().call("RoleDelete", { role: name });
  });
});

async function snapshotRecords(rpc: Rpc) {
  const { key } = await load(await backUp(rpc));
  return key!.map((record) => `${record.key.toString("hex")} ${record.value.length}`);
}

test("any member's backup has each acknowledged txn whole, and needs no quorum", async () => {
  const cluster = await startCluster();
  const { leader, followers } = await cluster.roles();
  const learner = await cluster.addMember({ isLearner: true });
  let acknowledged = 0;
  let isWriting = true;
  const success = ["a", "b", "c"].map((key) => ({ requestPut: { key: bytes(key) } }));
  const writers = Array.from({ length: 8 }, async () => {
    while (isWriting) {
      const { header } = await cluster.rpc(leader).call("Txn", { success });
      acknowledged = Math.max(acknowledged, Number(header!.revision));
    }
  });
  for (const member of [followers[0]!, learner, leader]) {
    member.signal(member === leader ? "SIGCONT" : "SIGSTOP");
    await expect.poll(() => acknowledged).toBeGreaterThan(acknowledged + 50);
    const floor = acknowledged;
    member.signal("SIGCONT");
    const file = await backUp(cluster.rpc(member));
    const revision = await revisionOf(file);
    expect(revision).toBeGreaterThanOrEqual(floor);
    expect((await load(file)).key).toHaveLength(3 * (revision - 1));
  }
  isWriting = false;
  await Promise.all(writers);

  await Promise.all(followers.map((member) => member.kill()));
  await expect.poll(async () => (await leader.status()).leader).toBe(0n);
  expect(await revisionOf(await backUp(cluster.rpc(leader)))).toBe(acknowledged);
  expect(leader.log).toContain("this backup may lack the latest writes");
});

test("a client that stops reading is dropped, and one that is only slow is not", async () => {
  const clock = new ManualClock();
  const events: string[] = [];
  const endless = streamed(async function* () {
    try {
      for (;;) yield bytes("chunk");
    } finally {
      events.push("released");
    }
  });
  const conversation = impatient(endless, clock).open(
    {
      send: () => (events.push("sent"), false),
      end: (error) => (events.push(`${error?.message}`), conversation.onClose()),
    },
    { metadata: () => undefined, commonName: () => undefined, onCancel: () => {} },
  );
  conversation.onRequest(bytes(""));
  for (const count of [1, 2]) {
    await expect.poll(() => events).toHaveLength(count);
    clock.advance(UNREAD_MS - 1);
    conversation.onDrain();
  }
  await expect.poll(() => events).toEqual(["sent", "sent", "sent"]);
  clock.advance(UNREAD_MS);
  await expect.poll(() => events.slice(3)).toEqual(["the client stopped reading", "released"]);
});

scenario("damage fails a backup, and starts a repair", {}, async (cluster, leader, victim) => {
  await fill(cluster, leader, "value");
  await cluster.sleep(50);
  const finish = async (chunks: AsyncIterable<unknown>) => {
    for await (const _ of chunks);
  };
  const backup = saveBackup(victim.run!.member!);
  await backup.next();
  victim.home.flipBits();
  await expect(finish(backup)).rejects.toThrow("the state was replaced during the backup");
  expect(timesOf(cluster, DAMAGED)).toBe(1);
  await finish(saveBackup(victim.run!.member!));
});
