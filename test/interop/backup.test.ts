import { hash } from "node:crypto";
import { readFileSync, readdirSync, renameSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { AlarmAction } from "../../src/wire/messages.ts";
import { NOSPACE, contentsOf, expectSecured, logIn, populate, raiseAlarm } from "../backup/rig.ts";
import { restoreMember, restoredCluster, secure } from "../backup/rig.ts";
import { ETCD, QUORATE, startCluster, tempFolder } from "../support/cluster.ts";
import type { TestCluster } from "../support/cluster.ts";
import { etcdctl, runQuorate } from "../support/programs.ts";

const etcd = { command: ETCD, size: 1 };
const quorate = { command: QUORATE, size: 1 };
const directions = [
  { name: "from etcd to quorate and back", home: etcd, away: quorate },
  { name: "from quorate to etcd and back", home: quorate, away: etcd },
];

async function save(cluster: TestCluster, ...flags: string[]) {
  const file = join(tempFolder(), "backup.db");
  await etcdctl(cluster.endpoints, [...flags, "snapshot", "save", file]);
  return file;
}

test.for(directions)("history, leases and alarms go $name", async ({ home, away }) => {
  const first = await startCluster(home);
  await populate(first.rpc());
  await raiseAlarm(first.rpc());
  const second = await restoredCluster([await save(first)], away);
  expect(await contentsOf(second.rpc())).toEqual(await contentsOf(first.rpc()));

  for (const cluster of [first, second]) {
    await expect(cluster.rpc().put("more")).rejects.toThrow("space exceeded");
    await cluster.rpc().call("Alarm", { action: AlarmAction.DEACTIVATE, ...NOSPACE });
    await cluster.rpc().put("more");
    await cluster.rpc().call("LeaseRevoke", { ID: 7 });
  }
  const third = await restoredCluster([await save(second)], home);
  expect(await contentsOf(third.rpc())).toEqual(await contentsOf(first.rpc()));
});

test.for(directions)("users, roles and passwords go $name", async ({ home, away }) => {
  let cluster = await startCluster(home);
  await cluster.rpc().put("large");
  await secure(cluster.rpc());
  for (const next of [away, home]) {
    const old = await logIn(cluster.rpc(), "root");
    cluster = await restoredCluster([await save(cluster, "--user=root:root-secret")], next);
    await expectSecured(cluster.rpc());
    if (next === quorate) {
      await expect(cluster.rpc().call("UserList", {}, old)).rejects.toThrow("invalid auth token");
    }
  }
});

test("a lease that is renewed in etcd gets its whole TTL, however little was left", async () => {
  const cluster = await startCluster(quorate);
  await cluster.rpc().call("LeaseGrant", { ID: 1, TTL: 600 });
  const left = async (where: TestCluster) =>
    Number((await where.rpc().call("LeaseTimeToLive", { ID: 1 })).TTL);
  await expect.poll(() => left(cluster), { timeout: 30_000 }).toBeLessThan(595);
  const restored = await restoredCluster([await save(cluster)], etcd);
  await etcdctl(restored.endpoints, ["lease", "keep-alive", "--once", "1"]);
  expect(await left(restored)).toBeGreaterThan(595);
});

test.for(["etcd", "quorate"])("both status commands agree on a file from %s", async (name) => {
  const cluster = await startCluster(name === "etcd" ? etcd : quorate);
  await populate(cluster.rpc());
  const args = ["snapshot", "status", await save(cluster), "-w", "json"];
  const theirs = JSON.parse(await etcdctl(cluster.endpoints, args));
  // etcdctl 3.4 counts every record, and later releases the keys that exist.
  const totalKey = (await contentsOf(cluster.rpc())).keys.length;
  const ours = JSON.parse((await runQuorate(args)).stdout);
  expect(ours).toEqual({ ...theirs, totalKey });
});

test("on etcd's own folder, a member changes nothing and prints steps that work", async () => {
  const cluster = await startCluster(etcd);
  const member = cluster.members[0]!;
  await populate(cluster.rpc());
  const before = await contentsOf(cluster.rpc());
  await member.stop();
  const files = () =>
    readdirSync(member.dataDir, { recursive: true, withFileTypes: true }).map((entry) => {
      const path = join(entry.parentPath, entry.name);
      return [path, entry.isFile() && hash("sha1", readFileSync(path))];
    });
  const untouched = files();
  const { code, stderr } = await runQuorate([`--data-dir=${member.dataDir}`]);
  expect(code).toBe(1);
  expect(stderr).toMatch(/etcdctl snapshot save[^]*quorate snapshot restore/);
  expect(files()).toEqual(untouched);

  await member.restart();
  const file = await save(cluster);
  await member.stop();
  renameSync(member.dataDir, `${member.dataDir}.old`);
  member.launch = { ...member.launch, command: QUORATE };
  await restoreMember(cluster, member, file);
  await member.restart();
  expect(await contentsOf(cluster.rpc())).toEqual(before);
});
