import { expect, test } from "vitest";
import { AlarmAction, AlarmType } from "../../src/wire/messages.ts";
import { sharedCluster } from "../support/cluster.ts";

const cluster = sharedCluster();
const HEALTHY = '200 {"health":"true","reason":""}';

async function page(path: string, member = cluster.members[0]!) {
  const response = await fetch(member.clientUrl + path);
  return `${response.status} ${await response.text()}`;
}

async function withAlarm(alarm: AlarmType, check: () => Promise<void>) {
  await cluster.rpc().call("Alarm", { action: AlarmAction.ACTIVATE, memberID: 1, alarm });
  try {
    await check();
  } finally {
    await cluster.rpc().call("Alarm", { action: AlarmAction.DEACTIVATE, memberID: 1, alarm });
  }
}

test("/version names the etcd release whose API is served", async () => {
  expect(await page("/version")).toBe(
    '200 {"etcdserver":"3.7.1","etcdcluster":"3.7.0","storage":"3.7.0"}',
  );
});

test("a healthy member passes every probe, and lists its checks when asked", async () => {
  expect(await page("/health")).toBe(HEALTHY);
  for (const path of ["/livez", "/readyz", "/readyz/linearizable_read"]) {
    expect(await page(path)).toBe("200 ok\n");
  }
  expect(await page("/livez?verbose")).toBe("200 [+]serializable_read ok\nok\n");
  expect(await page("/readyz?verbose&exclude=non_learner&exclude=serializable_read")).toBe(
    "200 [+]data_corruption ok\n[+]linearizable_read ok\nok\n",
  );
  expect(await page("/readyz/unknown")).toMatch(/^404/);
});

test("a full store is unhealthy but ready, as it still serves reads and deletes", () =>
  withAlarm(AlarmType.NOSPACE, async () => {
    expect(await page("/health")).toBe('503 {"health":"false","reason":"ALARM NOSPACE"}');
    expect(await page("/health?exclude=NOSPACE")).toBe(HEALTHY);
    expect(await page("/readyz")).toBe("200 ok\n");
  }));

test("a corrupt cluster is alive but not ready", () =>
  withAlarm(AlarmType.CORRUPT, async () => {
    expect(await page("/health")).toBe('503 {"health":"false","reason":"ALARM CORRUPT"}');
    expect(await page("/readyz")).toMatch(
      /^503 \[-]data_corruption failed: alarm activated: CORRUPT\n/,
    );
    expect(await page("/livez")).toBe("200 ok\n");
  }));

test("a learner is alive but not ready", async () => {
  const learner = await cluster.addMember({ isLearner: true });
  expect(await page("/readyz/non_learner", learner)).toMatch(/^503 \[-]non_learner failed/);
  expect(await page("/livez", learner)).toBe("200 ok\n");
  await cluster.rpc().call("MemberRemove", { ID: await cluster.idOf(learner) });
});

test("a member without a quorum is alive but not ready, until the quorum returns", async () => {
  for (const member of cluster.members.slice(1)) await member.kill();
  await expect.poll(async () => (await cluster.members[0]!.status()).leader).toBe(0n);
  expect(await page("/health")).toBe('503 {"health":"false","reason":"RAFT NO LEADER"}');
  expect(await page("/health?serializable=true")).toBe(HEALTHY);
  expect(await page("/livez")).toBe("200 ok\n");
  expect(await page("/readyz")).toMatch(/^503 .*\[-]linearizable_read failed: .*no leader/s);
  expect(await page("/readyz?exclude=linearizable_read")).toBe("200 ok\n");
  await cluster.members[1]!.restart();
  await expect.poll(() => page("/readyz")).toBe("200 ok\n");
});
