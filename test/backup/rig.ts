import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { expect, onTestFinished } from "vitest";
import { AlarmAction, AlarmType, PermissionType } from "../../src/wire/messages.ts";
import { ETCD, TestCluster, tempFolder } from "../support/cluster.ts";
import type { MemberProcess, TestClusterOptions } from "../support/cluster.ts";
import { run, runQuorate } from "../support/programs.ts";
import { Random } from "../support/random.ts";
import { bytes } from "../support/rpc.ts";
import type { CallOptions, Rpc } from "../support/rpc.ts";

export const EVERYTHING = { key: bytes("\0"), rangeEnd: bytes("\0") };
export const LEASES = [7n, 2n ** 62n + 1n, -5n];

/** History on both sides of a compaction, with leases, binary keys, and empty and large values. */
export async function populate(rpc: Rpc) {
  const random = new Random(1);
  for (const ID of LEASES) await rpc.call("LeaseGrant", { ID, TTL: 900 });
  for (let round = 0; round < 40; round++) {
    const success = Array.from({ length: 50 }, (_, position) => {
      const key = bytes(`\xff\0${random.below(5)}/${position}`);
      if (random.chance(0.2)) return { requestDeleteRange: { key } };
      const value = Buffer.alloc(random.below(random.pick([1, 300, 300, 9000])), round);
      return { requestPut: { key, value, lease: random.pick([0n, 0n, ...LEASES]) } };
    });
    await rpc.call("Txn", { success });
  }
  await rpc.put("large", Buffer.alloc(1_400_000, 1));
  await rpc.call("Compact", { revision: 20 });
}

/** Ann may read `large` and nothing else. */
export async function secure(rpc: Rpc) {
  for (const [user, role] of Object.entries({ root: "root", änn: "reader" })) {
    await rpc.call("RoleAdd", { name: role });
    await rpc.call("UserAdd", { name: user, password: `${user}-secret`, options: {} });
    await rpc.call("UserGrantRole", { user, role });
  }
  await rpc.call("UserAdd", { name: "robot", options: { noPassword: true } });
  const perm = { permType: PermissionType.READ, key: bytes("l"), rangeEnd: bytes("m") };
  await rpc.call("RoleGrantPermission", { name: "reader", perm });
  await rpc.call("AuthEnable", {});
}

export async function logIn(rpc: Rpc, name: string): Promise<CallOptions> {
  const { token } = await rpc.call("Authenticate", { name, password: `${name}-secret` });
  return { metadata: { token } };
}

export async function expectSecured(rpc: Rpc) {
  const large = { key: bytes("large"), countOnly: true };
  await expect(rpc.call("Range", large)).rejects.toThrow("user name is empty");
  const wrong = { name: "root", password: "wrong" };
  await expect(rpc.call("Authenticate", wrong)).rejects.toThrow("authentication failed");
  await expect(rpc.call("Authenticate", { name: "robot" })).rejects.toThrow(
    "authentication failed",
  );
  const ann = await logIn(rpc, "änn");
  expect((await rpc.call("Range", large, ann)).count).toBe(1n);
  await expect(rpc.call("Put", { key: large.key }, ann)).rejects.toThrow("permission denied");
  const { users } = await rpc.call("UserList", {}, await logIn(rpc, "root"));
  expect(users).toEqual(["robot", "root", "änn"]);
}

export const NOSPACE = { memberID: 2n ** 63n + 9n, alarm: AlarmType.NOSPACE };

export const raiseAlarm = (rpc: Rpc) =>
  rpc.call("Alarm", { action: AlarmAction.ACTIVATE, ...NOSPACE });

/** All that a backup must carry, as a client sees it. */
export async function contentsOf(rpc: Rpc, options?: CallOptions) {
  const { header, kvs } = await rpc.call("Range", { ...EVERYTHING, keysOnly: true }, options);
  const { hash, compactRevision } = await rpc.call("HashKV", {}, options);
  const oldest = { ...EVERYTHING, revision: compactRevision, countOnly: true };
  const leases = [];
  for (const ID of LEASES) {
    const { grantedTTL, keys } = await rpc.call("LeaseTimeToLive", { ID, keys: true }, options);
    leases.push({ ID, grantedTTL, keys: keys.map((key) => key.toString("hex")).sort() });
  }
  return {
    revision: header!.revision,
    hash,
    compactRevision,
    keys: kvs.map(({ key, modRevision }) => `${key.toString("hex")} ${modRevision}`),
    oldestCount: (await rpc.call("Range", oldest, options)).count,
    leases,
    alarms: (await rpc.call("Alarm", {}, options)).alarms,
  };
}

export async function toFile(blobs: readonly Buffer[]) {
  const path = join(tempFolder(), "backup.db");
  await writeFile(path, blobs);
  return path;
}

export async function backUp(rpc: Rpc, options?: CallOptions) {
  return toFile((await rpc.collect("Snapshot", {}, options)).map(({ blob }) => blob));
}

export async function plannedCluster(options: TestClusterOptions = { size: 1 }) {
  const cluster = new TestCluster(options);
  onTestFinished(() => cluster.close());
  await cluster.plan();
  return cluster;
}

/** With the tool that belongs to the member's program. */
export async function restoreMember(
  cluster: TestCluster,
  { name, dataDir, peerUrl, launch }: MemberProcess,
  ...args: string[]
) {
  const command = [
    "snapshot",
    "restore",
    ...args,
    `--name=${name}`,
    `--data-dir=${dataDir}`,
    `--initial-cluster=${cluster.initialCluster}`,
    `--initial-advertise-peer-urls=${peerUrl}`,
  ];
  const result = await (launch.command === ETCD
    ? run(["etcdctl", ...command])
    : runQuorate(command));
  expect(result.code, result.stderr).toBe(0);
}

export async function restoredCluster(args: string[], options?: TestClusterOptions) {
  const cluster = await plannedCluster(options);
  await Promise.all(cluster.members.map((member) => restoreMember(cluster, member, ...args)));
  await cluster.start();
  return cluster;
}
