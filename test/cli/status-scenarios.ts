// What `quorate status` must show of three members, be they quorate's or etcd's.
import { expect, test } from "vitest";
import { AlarmAction, AlarmType } from "../../src/wire/messages.ts";
import type { TestCluster } from "../support/cluster.ts";
import { runQuorate } from "../support/programs.ts";

export const PATIENT = ["--dial-timeout=20s", "--command-timeout=20s"];

export const status = (endpoints: readonly string[], ...flags: string[]) =>
  runQuorate(["status", `--endpoints=${endpoints.join()}`, ...PATIENT, ...flags]);

export function statusScenarios(cluster: TestCluster) {
  test("one endpoint leads to every member", async () => {
    const revision = await cluster.rpc().put("key", "value");
    await cluster.expectAgreement();
    const { leader, followers } = await cluster.roles();
    const { code, stdout } = await status([followers[0].address], "-w", "json");
    const members = cluster.members.map(async (member) => ({
      name: member.name,
      id: (await cluster.idOf(member)).toString(16),
      endpoint: member.clientUrl,
      role: member === leader ? "leader" : "follower",
      term: Number((await member.status()).raftTerm),
      revision,
      lag: 0,
      sizeBytes: expect.any(Number),
      alarms: [],
    }));
    expect(JSON.parse(stdout)).toMatchObject({ problems: [], members: await Promise.all(members) });
    expect(code).toBe(0);
  });

  test("an alarm and a dead member are named, with exit code 1", async () => {
    const { leader, followers } = await cluster.roles();
    const alarm = { memberID: await cluster.idOf(leader), alarm: AlarmType.NOSPACE };
    await cluster.rpc(leader).call("Alarm", { ...alarm, action: AlarmAction.ACTIVATE });
    await followers[0].kill();
    const { code, stdout } = await status([leader.clientUrl]);
    expect(stdout).toMatch(/^NAME +ID +ENDPOINT +ROLE +TERM +REVISION +LAG +SIZE +ALARMS\n/);
    expect(stdout).toMatch(RegExp(`^${leader.name} .* leader .* NOSPACE$`, "m"));
    expect(stdout).toMatch(RegExp(`^${followers[0].name} .* unreachable( +-){5}$`, "m"));
    expect(stdout.match(/^- .*/gm)).toEqual([
      expect.stringMatching(`${followers[0].name} did not answer: .*ECONNREFUSED`),
      expect.stringMatching(/NOSPACE alarm is raised: .*alarm disarm/),
    ]);
    expect(code).toBe(1);
  });
}
