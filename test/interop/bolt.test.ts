import { copyFile } from "node:fs/promises";
import { join } from "node:path";
import { isDeepStrictEqual } from "node:util";
import { crc32c } from "@node-rs/crc32";
import { beforeAll, expect, onTestFinished, test } from "vitest";
import { type Buckets, load, save, scratchFolder } from "../backup/bolt-files.ts";
import { ETCD, sharedCluster, TestCluster } from "../support/cluster.ts";
import { etcdctl } from "../support/programs.ts";
import { Random } from "../support/random.ts";
import { bytes } from "../support/rpc.ts";

const etcd = sharedCluster({ command: ETCD, size: 1 });
const folder = scratchFolder();
const theirs = join(folder, "theirs.db");
const ours = join(folder, "ours.db");
const ctl = (...args: string[]) => etcdctl(etcd.endpoints, args);

/** Enough puts for a tree of three levels, with some values that run over many pages. */
async function churn(cluster: TestCluster, seed: number) {
  const random = new Random(seed);
  for (let txn = 0; txn < 40; txn++) {
    const success = Array.from({ length: 100 }, (_, position) => {
      const size = random.below(random.chance(0.005) ? 200_000 : 600);
      const key = bytes(`key/${random.below(20)}/${position}`);
      return { requestPut: { key, value: Buffer.alloc(size, txn) } };
    });
    await cluster.rpc().call("Txn", { success });
  }
  await etcdctl(cluster.endpoints, ["del", "--prefix", "key/1"]);
}

async function statusOf(path: string) {
  const { hash, totalKey } = JSON.parse(await ctl("snapshot", "status", "-w", "json", path));
  return { hash, totalKey };
}

function expectedStatus(buckets: Buckets) {
  const parts = Object.entries(buckets).flatMap(([name, records]) => [
    Buffer.from(name),
    ...records.flatMap(({ key, value }) => [key, value]),
  ]);
  const totalKey = Object.values(buckets).flat().length;
  return { hash: crc32c(Buffer.concat(parts)), totalKey };
}

beforeAll(async () => {
  await churn(etcd, 1);
  await ctl("compact", "--physical", "20");
  await ctl("lease", "grant", "600");
  await ctl("user", "add", "ann:secret");
  await ctl("snapshot", "save", theirs);
});

test("etcd's snapshot reads as the records that etcdctl finds in it", async () => {
  const buckets = await load(theirs);
  expect(buckets.key!.length).toBeGreaterThan(2000);
  expect(buckets.authUsers!.map(({ key }) => key.toString())).toEqual(["ann"]);
  expect(expectedStatus(buckets)).toEqual(await statusOf(theirs));
});

test("a copy of etcd's own database reads only with the hash check skipped", async () => {
  const copy = join(folder, "db");
  await copyFile(join(etcd.members[0]!.dataDir, "member/snap/db"), copy);
  await expect(load(copy)).rejects.toThrow("--skip-hash-check");
  const [copied, saved] = [await load(copy, { skipHashCheck: true }), await load(theirs)];
  expect(isDeepStrictEqual(copied.key, saved.key)).toBe(true);
});

test("etcd restores our file, serves the same history, and goes on changing it", async () => {
  save(ours, await load(theirs));
  expect(await statusOf(ours)).toEqual(await statusOf(theirs));

  const restored = new TestCluster({ command: ETCD, size: 1 });
  onTestFinished(() => restored.close());
  await restored.plan();
  const { name, dataDir, peerUrl } = restored.members[0]!;
  await ctl(
    "snapshot",
    "restore",
    ours,
    `--name=${name}`,
    `--data-dir=${dataDir}`,
    `--initial-cluster=${restored.initialCluster}`,
    `--initial-advertise-peer-urls=${peerUrl}`,
  );
  await restored.start();
  const summaryOf = async (cluster: TestCluster) => {
    const { header, hash, compactRevision } = await cluster.rpc().call("HashKV", {});
    const leases = await etcdctl(cluster.endpoints, ["lease", "list"]);
    return { revision: header!.revision, hash, compactRevision, leases };
  };
  expect(await summaryOf(restored)).toEqual(await summaryOf(etcd));

  // Compaction makes bbolt merge and free the nodes that we wrote.
  for (const cluster of [etcd, restored]) {
    await churn(cluster, 2);
    await etcdctl(cluster.endpoints, ["compact", "--physical", "70"]);
  }
  expect(await summaryOf(restored)).toEqual(await summaryOf(etcd));
  const later = join(folder, "later.db");
  await etcdctl(restored.endpoints, ["snapshot", "save", later]);
  expect(expectedStatus(await load(later))).toEqual(await statusOf(later));
});
