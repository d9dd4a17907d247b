import { randomBytes } from "node:crypto";
import { existsSync, readFileSync, readdirSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { sharedCluster, startCluster } from "../support/cluster.ts";
import type { MemberProcess } from "../support/cluster.ts";
import { Counters } from "../support/counters.ts";
import { outrunLog } from "../support/outrun-log.ts";
import { Random } from "../support/random.ts";
import { bytes } from "../support/rpc.ts";

const filesIn = (member: MemberProcess, folder: string, pattern: RegExp) =>
  readdirSync(join(member.dataDir, folder))
    .filter((name) => pattern.test(name))
    .map((name) => join(member.dataDir, folder, name));

/** Changes each file that holds `marker`, where it last stands. LevelDB may have a stale copy. */
function alter(files: string[], marker: Buffer, change: (content: Buffer, at: number) => Buffer) {
  const holders = files.filter((each) => readFileSync(each).includes(marker));
  expect(holders).not.toEqual([]);
  for (const file of holders) {
    const content = readFileSync(file);
    writeFileSync(file, change(content, content.lastIndexOf(marker)));
  }
}

const flipBit = (content: Buffer, at: number) => content.fill(content[at]! ^ 1, at, at + 1);

test("a single member that is killed just after a reply keeps every acknowledged write", async () => {
  const cluster = await startCluster({ size: 1 });
  const counters = new Counters(cluster, cluster.members);
  for (let round = 0; round < 3; round++) {
    await counters.advance(200);
    await cluster.members[0]!.restart();
  }
  await counters.stop();
  await counters.expectNoneLostOrDoubled();
});

test("members that are killed under heavy writes and Defragment skip and repeat nothing", async () => {
  const cluster = await startCluster();
  const random = new Random(1);
  const counters = new Counters(cluster, cluster.members, { valueBytes: 4000 });
  for (let round = 0; round < 5; round++) {
    await counters.advance(400);
    const victims = round === 3 ? cluster.members : [random.pick(cluster.members)];
    const defragmenting = cluster
      .rpc(victims[0])
      .call("Defragment", {})
      .catch(() => {});
    await counters.advance(random.below(50));
    await Promise.all([defragmenting, ...victims.map((member) => member.restart())]);
  }
  await counters.stop();
  await counters.expectNoneLostOrDoubled();
  await cluster.expectAgreement();
});

test("damage inside the log stops the member, with the steps to replace it", async () => {
  const cluster = await startCluster({ size: 1 });
  const member = cluster.members[0]!;
  const marker = randomBytes(64);
  for (const value of [marker, "later"]) await cluster.rpc().put("k", value);
  await member.kill();
  alter(filesIn(member, "wal", /\.log$/), marker, flipBit);
  await expect(member.restart()).rejects.toThrow(/the Raft log is damaged: .*\.log.*member remove/);
});

test("a follower that fell behind the log gets a snapshot, even if it crashes during one", async () => {
  const cluster = await startCluster();
  const follower = (await cluster.roles()).followers[0]!;
  await follower.kill();
  // A large state takes long enough to send for the kill to fall within that.
  const put = { key: bytes("large"), value: randomBytes(1_000_000) };
  await outrunLog(
    cluster.running.map((member) => cluster.rpc(member)),
    { success: [{ requestPut: put }] },
  );
  const counters = new Counters(cluster, cluster.running, { each: 1 });
  const isFetching = () => existsSync(join(follower.dataDir, "state.staged"));
  const hasInstalled = () => follower.log.includes("installed a peer's state");
  follower.start();
  await expect.poll(() => isFetching() || hasInstalled(), { interval: 1 }).toBe(true);
  await follower.kill();
  // A late kill may fall between the swap and its log line. The next start needs no other copy.
  const hadSwapped = !isFetching();
  follower.start();
  await Promise.all([follower.ready(), cluster.rpc(follower).call("Defragment", {})]);
  await counters.stop();
  expect(hadSwapped || hasInstalled()).toBe(true);
  await cluster.expectAgreement();
  await follower.restart();
  await counters.expectNoneLostOrDoubled(follower);
});

const stateFiles = (member: MemberProcess) => filesIn(member, "state", /\.(ldb|log|values)$/);

describe("harm to one of three", () => {
  const cluster = sharedCluster();

  test.each([
    ["cut short", (content: Buffer, at: number) => content.subarray(0, at + 10)],
    ["partly zeroed", (content: Buffer, at: number) => content.fill(0, at, at + 10)],
  ])("a follower whose last log record is %s drops it, and catches up", async (_, tear) => {
    const follower = (await cluster.roles()).followers[0]!;
    const loggedBefore = follower.log.length;
    await expect
      .poll(async () =>
        (await cluster.rpc().call("MemberList", { linearizable: true })).members.filter(
          (each) => each.clientURLs.length > 0,
        ),
      )
      .toHaveLength(3);
    const marker = randomBytes(64);
    await cluster.rpc(follower).put("last", marker);
    await follower.kill();
    alter(filesIn(follower, "wal", /\.log$/), marker, tear);
    await follower.restart();
    expect(follower.log.slice(loggedBefore)).toContain("cutting an incomplete write");
    await cluster.rpc(follower).put("next");
    await cluster.expectAgreement();
  });

  test.each<[string, (member: MemberProcess, marker: Buffer) => void]>([
    ["a flipped bit", (member, marker) => alter(stateFiles(member), marker, flipBit)],
    ["lost files", (member) => stateFiles(member).forEach((file) => rmSync(file))],
    ["a lost CURRENT file", (member) => rmSync(join(member.dataDir, "state/CURRENT"))],
    ["no state at all", (member) => rmSync(join(member.dataDir, "state"), { recursive: true })],
  ])("a follower with %s repairs itself, and gives no wrong answer", async (_, harm) => {
    const follower = (await cluster.roles()).followers[0]!;
    const loggedBefore = follower.log.length;
    const marker = randomBytes(32).toString("hex");
    await cluster.rpc(follower).put("k", marker);
    // A restart moves what LevelDB has logged into a table.
    await follower.stop();
    await follower.restart();
    await follower.stop();
    harm(follower, Buffer.from(marker));
    follower.start();
    expect(await cluster.rpc(follower).get("k", { serializable: true })).toBe(marker);
    expect(follower.log.slice(loggedBefore)).toContain("the state is damaged; repairing it");
    await cluster.expectAgreement();
  });
});

test("a member with damaged state and no peers stops, and names the folder", async () => {
  const cluster = await startCluster({ size: 1 });
  const member = cluster.members[0]!;
  await member.stop();
  rmSync(join(member.dataDir, "state/CURRENT"));
  await expect(member.restart()).rejects.toThrow(`the state in ${member.dataDir}/state is damaged`);
});

test.each([
  ["its whole folder", "", "member remove"],
  ["its log", "wal", "put the log back"],
])("a member that lost %s does not vote, and says how to rejoin", async (_, lost, advice) => {
  const cluster = await startCluster();
  const follower = (await cluster.roles()).followers[0]!;
  await cluster.rpc(follower).put("k");
  await follower.stop();
  rmSync(join(follower.dataDir, lost), { recursive: true });
  follower.start();
  expect((await follower.exited).code).toBe(1);
  expect(follower.log).toContain(advice);
  await cluster.rpc().put("k");
});
