import { expect } from "vitest";
import { checkHistory } from "../history/check.ts";
import { Workload } from "../history/workload.ts";
import { settle } from "./liveness.ts";
import { fill, get, INSTALLED, join, put, scenario, timesOf } from "./scenario.ts";

// Under load, a newcomer catches up only if the log is kept while its snapshot is on the way.
scenario(
  "one member grows to five and back under load",
  { laggardBytes: 1_000_000, size: 1, marginBytes: 5000 },
  async (cluster, first) => {
    const workload = new Workload(cluster.clients, cluster.random);
    workload.start();
    await cluster.sleep(200);
    for (const isLearner of [false, true, false, true]) {
      const { id } = await join(cluster, first, isLearner);
      await cluster.sleep(200);
      if (isLearner) await cluster.ask(first, "MemberPromote", { ID: id });
    }
    expect(cluster.voters).toHaveLength(5);
    const last = cluster.machines.at(-1)!;
    for (const machine of cluster.machines.slice(0, -1)) {
      await cluster.ask(last, "MemberRemove", { ID: machine.id });
      await cluster.until("it to leave", () => machine.isRetired);
      expect(machine.lastWords).toContain("was removed from the cluster");
    }
    await workload.finish();
    expect(cluster.voters).toEqual([last]);
    checkHistory(workload.history);
  },
);

scenario(
  "the answer to a change of members shows it, though applying it used up a slice",
  {},
  async (cluster, _, follower) => {
    follower.run!.process.workMs = () =>
      follower.member.replica.applier.isBetweenEntries ? 0 : 20;
    const added = await cluster.ask(follower, "MemberAdd", {
      peerURLs: ["http://first:2380"],
      isLearner: true,
    });
    const { ID } = added.member!;
    expect(added.members.map((each) => each.ID)).toContain(ID);
    const peerURLs = ["http://second:2380"];
    const { members } = await cluster.ask(follower, "MemberUpdate", { ID, peerURLs });
    expect(members.find((each) => each.ID === ID)).toMatchObject({ peerURLs });
  },
);

scenario(
  "a second member can join after the first restarts",
  { size: 1 },
  async (cluster, first) => {
    await put(cluster, first, "key", "value");
    const second = cluster.addMachine();
    await cluster.ask(first, "MemberAdd", { peerURLs: [second.url] });
    first.losePower();
    for (const machine of [first, second]) machine.start();
    await settle(cluster);
    expect(await get(cluster, second, "key")).toBe("value");
  },
);

scenario(
  "a member takes a snapshot from a leader that joined while it was away",
  { size: 5 },
  async (cluster, first, away) => {
    away.kill();
    const newcomer = await join(cluster, first);
    await cluster.ask(first, "MoveLeader", { targetID: newcomer.id });
    await fill(cluster, newcomer, "value");
    await cluster.sleep(300);
    away.start();
    expect(await settle(cluster)).toBe(newcomer);
    expect(await get(cluster, away, "k9")).toBe("value");
  },
);

scenario(
  "a leader that is removing itself still gives snapshots",
  {},
  async (cluster, leader, behind) => {
    cluster.network.intercept = (_, to) => (to === behind.url ? Infinity : undefined);
    await fill(cluster, leader, "value");
    const removal = cluster.ask(leader, "MemberRemove", { ID: leader.id });
    await cluster.sleep(10);
    cluster.network.intercept = undefined;
    await removal;
    await settle(cluster);
    expect([cluster.voters.length, timesOf(cluster, INSTALLED)]).toEqual([2, 1]);
  },
);

scenario(
  "a newcomer can join when its addition needs its own vote",
  {},
  async (cluster, leader, lost) => {
    const newcomer = cluster.addMachine();
    lost.losePower();
    const addition = cluster.ask(leader, "MemberAdd", { peerURLs: [newcomer.url] });
    await cluster.until("the leader to give up", () => !cluster.leader);
    newcomer.start();
    await addition;
    await cluster.ask(leader, "MemberRemove", { ID: lost.id });
    await settle(cluster);
    expect(cluster.voters).toContain(newcomer);
  },
);
