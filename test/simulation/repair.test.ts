import { expect } from "vitest";
import { PeerError } from "../../src/member/peer-network.ts";
import { AlarmAction, AlarmType } from "../../src/wire/messages.ts";
import { checkHistory } from "../history/check.ts";
import { ALL_KEYS } from "../history/history.ts";
import { Recorder } from "../history/recorder.ts";
import type { Cluster } from "./cluster.ts";
import { settle } from "./liveness.ts";
import type { Machine } from "./machine.ts";
import { DAMAGED, fill, get, INSTALLED, put, scenario, timesOf } from "./scenario.ts";

for (const fault of ["flipBit", "dropBatch", "loseDatabase"] as const) {
  scenario(`a member repairs itself at start: ${fault}`, {}, async (cluster, leader, victim) => {
    await fill(cluster, leader, "value");
    await cluster.sleep(50);
    victim.kill();
    victim.home[fault]();
    victim.start();
    await cluster.until("the restart", () => victim.isUp);
    expect(await get(cluster, victim, "k8", true)).toBe("value");
    await settle(cluster);
    expect(timesOf(cluster, DAMAGED)).toBe(1);
  });
}

scenario("a read that meets damage waits for the repair", {}, async (cluster, leader) => {
  await fill(cluster, leader, "value");
  leader.home.flipBits();
  expect(await get(cluster, leader, "k0")).toBe("value");
  expect([timesOf(cluster, DAMAGED), timesOf(cluster, INSTALLED)]).toEqual([1, 1]);
});

for (const isCompacted of [false, true]) {
  const when = isCompacted ? "in the middle of an entry" : "between entries";
  scenario(`a watcher may meet damage ${when}`, { seeds: 8 }, async (cluster, leader, victim) => {
    const recorder = new Recorder(cluster.clients);
    const asked = { ...ALL_KEYS, member: victim.name, startRevision: 2, withPrevious: true };
    const watch = recorder.watch(asked);
    const write = (key: string) =>
      recorder.perform(0, leader.name, { kind: "put", key, value: "value", lease: 0 }, 1000);
    for (const key of "abcdef") await write(key);
    await cluster.sleep(50);
    victim.home.flipBits();
    // The victim gets both at once.
    victim.run!.process.pause();
    await write("a");
    if (isCompacted) await recorder.perform(0, leader.name, { kind: "compact", revision: 2 }, 1000);
    victim.run!.process.resume();
    await cluster.until("the event", () => watch.revision === 8);
    await settle(cluster);
    expect(timesOf(cluster, DAMAGED)).toBe(1);
    checkHistory(recorder.history);
  });
}

scenario(
  "a damaged member with a backlog lets its only peer commit what the repair needs",
  { size: 2, maxUnappliedBytes: 0, marginBytes: 100_000 },
  async (cluster, leader, victim) => {
    await fill(cluster, leader, "old");
    await cluster.sleep(50);
    victim.home.flipBits();
    leader.home.maxLatencyMs = 1e6;
    const put = { key: Buffer.from("k0"), value: Buffer.from("new"), prevKv: true };
    const write = cluster.ask(victim, "Put", put);
    await cluster.until("the damage to be met", () => timesOf(cluster, DAMAGED));
    // It forgets that the put is committed.
    leader.losePower();
    leader.home.maxLatencyMs = 1;
    leader.start();
    await expect(write).rejects.toThrow("timed out");
    await settle(cluster);
    expect(await get(cluster, victim, "k0")).toBe("new");
  },
);

scenario(
  "a lone member with damage stops, and says what to do",
  { size: 1 },
  async (cluster, only) => {
    await fill(cluster, only, "value");
    only.home.flipBits();
    await expect(get(cluster, only, "k0")).rejects.toThrow();
    await cluster.until("it to stop", () => only.isRetired);
    expect(only.lastWords).toMatch(/\/fake\/state is damaged.*quorate snapshot restore/);
  },
);

function diverge(cluster: Cluster, { member }: Machine): void {
  const { store } = member.replica.applier.state!;
  cluster.checks.mayDiverge = true;
  store.put("k0", Buffer.from("wrong"), 0n);
  store.commit();
}

for (const [position, who] of ["leader", "follower"].entries()) {
  scenario(`a ${who} that differs from the majority is repaired`, {}, async (cluster, ...all) => {
    const victim = all[position]!;
    await fill(cluster, victim, "right");
    diverge(cluster, victim);
    await put(cluster, victim, "later");
    await cluster.until("the repair", () => timesOf(cluster, INSTALLED), 1500);
    await settle(cluster);
    for (const machine of all) expect(await get(cluster, machine, "k0")).toBe("right");
    expect(timesOf(cluster, DAMAGED)).toBe(1);
  });
}

scenario(
  "a state that was found to differ is not served after a restart",
  {},
  async (cluster, leader, victim) => {
    await fill(cluster, leader, "right");
    diverge(cluster, victim);
    await put(cluster, leader, "later");
    const { port } = victim.run!;
    port.fetch = () => {
      throw new PeerError("no way through");
    };
    await cluster.until("the verdict", () => timesOf(cluster, DAMAGED));
    await cluster.sleep(200);
    victim.kill();
    cluster.isolate(victim);
    victim.start();
    await cluster.until("the restart", () => victim.run?.member);
    expect(victim.member.replica.applier.state).toBeUndefined();
    cluster.network.heal();
    await settle(cluster);
    expect(await get(cluster, victim, "k0")).toBe("right");
  },
);

scenario(
  "a disputed state is not copied while its rival runs",
  {},
  async (cluster, leader, behind) => {
    behind.kill();
    await fill(cluster, leader, "right");
    diverge(cluster, leader);
    await put(cluster, leader, "later");
    await cluster.sleep(1000);
    behind.start();
    await cluster.sleep(5000);
    expect([timesOf(cluster, INSTALLED), timesOf(cluster, DAMAGED)]).toEqual([0, 0]);
    await expect(get(cluster, leader, "k0")).rejects.toThrow("corrupt cluster");

    leader.kill();
    await cluster.until("the snapshot", () => timesOf(cluster, INSTALLED));
    for (const alarm of (await cluster.ask(behind, "Alarm", {})).alarms) {
      await cluster.ask(behind, "Alarm", { ...alarm, action: AlarmAction.DEACTIVATE });
    }
    leader.start();
    await settle(cluster);
    expect(await get(cluster, leader, "k0")).toBe("right");
  },
);

scenario(
  "nor is one that diverged just before it was asked for",
  {},
  async (cluster, leader, behind) => {
    behind.kill();
    await fill(cluster, leader, "right");
    diverge(cluster, leader);
    await put(cluster, leader, "later");
    behind.start();
    await cluster.sleep(2000);
    expect([timesOf(cluster, INSTALLED), timesOf(cluster, DAMAGED)]).toEqual([0, 0]);
  },
);

scenario(
  "nor one that diverges while it is being asked for",
  {},
  async (cluster, leader, behind) => {
    behind.kill();
    await fill(cluster, leader, "right");
    const { digests } = leader.member.replica;
    const requestRound = digests.requestRound.bind(digests);
    // No entry follows, so only the state itself shows the change.
    digests.requestRound = () => (
      cluster.checks.mayDiverge || diverge(cluster, leader),
      requestRound()
    );
    behind.start();
    await cluster.sleep(2000);
    expect(timesOf(cluster, INSTALLED)).toBe(0);
  },
);

scenario("with no majority, the alarm is raised", { size: 2 }, async (cluster, first, second) => {
  diverge(cluster, second);
  await put(cluster, first, "later");
  await cluster.sleep(1500);
  const { alarms } = await cluster.ask(first, "Alarm", {});
  expect(alarms[0]?.alarm).toBe(AlarmType.CORRUPT);
  await expect(get(cluster, second, "k0")).rejects.toThrow("corrupt cluster");
  expect(timesOf(cluster, DAMAGED)).toBe(0);
});

scenario("a wiped member does not vote", {}, async (cluster, leader, wiped, behind) => {
  await cluster.sleep(200);
  behind.kill();
  await put(cluster, leader, "key", "value");
  leader.kill();
  wiped.wipe();
  for (const machine of [wiped, behind]) machine.start();
  await cluster.sleep(2000);
  expect(cluster.leader).toBeUndefined();
  expect(wiped.lastWords).toMatch(/may not vote again.*member remove.*member add/);
  leader.start();
  await cluster.until("a leader", () => cluster.leader);
  expect(await get(cluster, behind, "key")).toBe("value");
});
