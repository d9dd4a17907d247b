import { mkdirSync, readFileSync, readdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { beforeAll, describe, expect, test } from "vitest";
import { encodeRevision } from "../../src/backup/records.ts";
import { snapshotStatus } from "../../src/backup/status.ts";
import { OperatorError } from "../../src/base/operator-error.ts";
import { limitedQuorate, sharedCluster, tempFolder } from "../support/cluster.ts";
import { run, runQuorate } from "../support/programs.ts";
import { Random } from "../support/random.ts";
import { bytes } from "../support/rpc.ts";
import { load, save, scratchFolder } from "./bolt-files.ts";
import type { Buckets } from "./bolt-files.ts";
import { EVERYTHING, backUp, contentsOf, expectSecured, logIn, plannedCluster } from "./rig.ts";
import { populate, restoreMember, restoredCluster, secure, toFile } from "./rig.ts";

const source = sharedCluster({ size: 1 });
const file = join(scratchFolder(), "backup.db");
let saved: Awaited<ReturnType<typeof contentsOf>>;

beforeAll(async () => {
  await populate(source.rpc());
  saved = await contentsOf(source.rpc());
  const responses = await source.rpc().collect("Snapshot", {});
  writeFileSync(file, Buffer.concat(responses.map(({ blob }) => blob)));
});

/** The backup with some buckets changed, under a matching hash. */
async function edited(edit: (buckets: Buckets) => unknown) {
  const buckets = await load(file);
  edit(buckets);
  const path = join(tempFolder(), "edited.db");
  save(path, buckets);
  return path;
}

test("three members restore one file, and a later member gets its data too", async () => {
  const cluster = await restoredCluster([file], { size: 3 });
  const newcomer = await cluster.addMember();
  for (const member of cluster.members)
    expect(await contentsOf(cluster.rpc(member))).toEqual(saved);
  expect(await cluster.rpc(newcomer).put("next")).toBe(Number(saved.revision) + 1);
  await cluster.expectAgreement();
  for (const member of cluster.members) expect(member.log).not.toMatch(/"level":"error"|digest/);
});

test("members that restored different files, or bumped differently, refuse each other", async () => {
  const cluster = await plannedCluster({ size: 3 });
  const other = await edited((buckets) => buckets.key!.pop());
  const args = [[file], [other], [file, "--bump-revision=5", "--mark-compacted"]];
  await Promise.all(
    cluster.members.map((member, at) => restoreMember(cluster, member, ...args[at]!)),
  );
  for (const member of cluster.members) member.start();
  for (const member of cluster.members) {
    await expect.poll(() => member.log).toContain("not restored from the same backup");
  }
  for (const member of cluster.members) expect(member.log).not.toContain("a leader was elected");
});

test("after a bump, an old watcher is told of a compaction, and lists again", async () => {
  const seen = await source.rpc().put("after the backup");
  const cluster = await restoredCluster([file, "--bump-revision=1000000000", "--mark-compacted"]);
  const bumped = saved.revision + 1_000_000_000n;
  const watch = cluster.rpc().stream("Watch");
  watch.send({ createRequest: { ...EVERYTHING, startRevision: seen + 1 } });
  expect((await watch.next()).created).toBe(true);
  expect(await watch.next()).toMatchObject({ canceled: true, compactRevision: bumped });
  const contents = await contentsOf(cluster.rpc());
  expect(contents).toMatchObject({ revision: bumped, keys: saved.keys });

  const again = await restoredCluster([await backUp(cluster.rpc())]);
  expect(await contentsOf(again.rpc())).toEqual(contents);
  expect(await again.rpc().put("next")).toBe(Number(bumped) + 1);
});

test("etcd's bump record, unfinished compaction and lease checkpoint are honoured", async () => {
  const bumped = Number(saved.revision) + 1000;
  const path = await edited(({ key, meta, lease }) => {
    key!.push({ key: encodeRevision(bumped), value: bytes("") });
    meta![2] = { key: bytes("scheduledCompactRev"), value: encodeRevision(bumped) };
    // Lease 7, with 100 of its 900 seconds left.
    lease![0] = { ...lease![0]!, value: Buffer.from("08071084071864", "hex") };
  });
  const cluster = await restoredCluster([path]);
  expect(await contentsOf(cluster.rpc())).toMatchObject({
    revision: BigInt(bumped),
    compactRevision: BigInt(bumped),
    keys: saved.keys,
    leases: saved.leases,
  });
  for (const { members } of [cluster, await restoredCluster([await backUp(cluster.rpc())])]) {
    const rpc = cluster.rpc(members[0]);
    const left = async () => Number((await rpc.call("LeaseTimeToLive", { ID: 7 })).TTL);
    expect(await left()).toBeGreaterThan(50);
    expect(await left()).toBeLessThanOrEqual(105);
    await rpc.collect("LeaseKeepAlive", { ID: 7 });
    expect(await left()).toBeGreaterThan(800);
  }
});

test("status prints in each of etcd's forms", async () => {
  const status = async (...args: string[]) =>
    (await runQuorate(["snapshot", "status", file, ...args])).stdout;
  const { hash, ...rest } = JSON.parse(await status("-w", "json"));
  const [revision, totalKey] = [Number(saved.revision), saved.keys.length];
  expect(rest).toEqual({ revision, totalKey, totalSize: readFileSync(file).length - 32 });
  expect(await status()).toMatch(
    RegExp(`^${hash.toString(16)}, ${revision}, ${totalKey}, \\S+ MB,`),
  );
  expect(await status("--write-out=table")).toMatch(RegExp(`TOTAL KEYS[^]*\\| +${totalKey} \\|`));
  expect(await status("-w=fields")).toContain(`"Revision" : ${revision}\n`);
});

describe("a restore that fails leaves nothing behind", () => {
  async function expectRefusal(cause: string, ...args: string[]) {
    const cwd = tempFolder();
    const { code, stderr } = await runQuorate(["snapshot", "restore", ...args], { cwd });
    expect(stderr).toContain(cause);
    expect(code).toBe(1);
    expect(readdirSync(cwd)).toEqual([]);
  }

  test("a cut or altered file", async () => {
    const good = readFileSync(file);
    await expectRefusal("cut short", await toFile([good.subarray(0, good.length / 2)]));
    await expectRefusal("SHA-256 does not match", await toFile([good.fill(7, 9000, 9010)]));
  });

  test("a file whose records are not etcd's", async () => {
    const last = { key: encodeRevision(999), value: bytes("\x0a\x01k") };
    await expectRefusal("at revision 999", await edited(({ key }) => key!.push(last)));
    await expectRefusal(`bucket "key"`, await edited((buckets) => delete buckets.key));
    await expectRefusal("neither on nor off", await edited(({ auth }) => auth![0]!.value.fill(2)));
  });

  test("a disk that takes no bytes", async () => {
    const cwd = tempFolder();
    const limited = limitedQuorate("-f 0");
    const { code, stderr } = await run([...limited, "snapshot", "restore", file], { cwd });
    expect(stderr).toMatch(/^quorate: cannot write to the data folder .*File too large/);
    expect(code).toBe(1);
    expect(readdirSync(cwd)).toEqual([]);
  });

  test("flags that do not fit", async () => {
    await expectRefusal("need each other", file, "--bump-revision=5");
    await expectRefusal("at most", file, `--bump-revision=${2 ** 50}`, "--mark-compacted");
    await expectRefusal("no member named", file, "--initial-cluster=other=http://localhost:2380");
    await expectRefusal("cannot write to the data folder", file, `--data-dir=${file}/below`);
  });
});

test("an empty folder is filled, and one that holds anything is left alone", async () => {
  const folder = tempFolder();
  mkdirSync(join(folder, "lost+found"));
  const unhashed = await toFile([readFileSync(file).subarray(0, -32)]);
  const args = ["snapshot", "restore", unhashed, "--skip-hash-check", `--data-dir=${folder}`];
  expect(await runQuorate(args)).toMatchObject({ code: 0, stderr: "" });
  const made = readdirSync(folder, { recursive: true });
  expect(readdirSync(folder)).toEqual(["lost+found", "state.promoted", "wal"]);
  expect((await runQuorate(args)).stderr).toContain("is not empty");
  expect(readdirSync(folder, { recursive: true })).toEqual(made);
});

test("random records under a matching hash are refused by name, or decode", async () => {
  const random = new Random(2);
  const buckets = await load(file);
  const small = Object.entries({ ...buckets, key: buckets.key!.slice(0, 20) });
  let refusals = 0;
  for (let round = 0; round < 300; round++) {
    const copy = small.map(([name, records]) => {
      const mangled = records.map(({ key, value }) => ({
        key,
        value: Buffer.from(value.subarray(0, 400)),
      }));
      return [name, mangled.filter((_, at) => records[at]!.value.length < 400)] as const;
    });
    const { value } = random.pick(copy.flatMap(([, records]) => records));
    value[random.below(Math.min(value.length, 20))] = random.below(256);
    const path = `${file}.${round}`;
    save(path, Object.fromEntries(copy));
    await snapshotStatus(path, {}).catch((error: unknown) => {
      expect(error).toBeInstanceOf(OperatorError);
      refusals++;
    });
  }
  expect(refusals).toBeGreaterThan(30);
  expect(refusals).toBeLessThan(300);
});

test("with auth on, only root may back up, and no token enters the file", async () => {
  const rpc = (await restoredCluster([file])).rpc();
  await secure(rpc);
  await expect(backUp(rpc)).rejects.toThrow("user name is empty");
  await expect(backUp(rpc, await logIn(rpc, "änn"))).rejects.toThrow("permission denied");
  const root = await logIn(rpc, "root");
  const secured = await backUp(rpc, root);
  expect(readFileSync(secured).includes(root.metadata!.token!)).toBe(false);
  const restored = (await restoredCluster([secured])).rpc();
  await expect(restored.call("UserList", {}, root)).rejects.toThrow("invalid auth token");
  await expectSecured(restored);
});
