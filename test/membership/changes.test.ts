import { expect, test } from "vitest";
import { TestCluster, startCluster } from "../support/cluster.ts";
import { Counters } from "../support/counters.ts";

const nowhere = { peerURLs: ["http://127.0.0.1:1"] };

test("a cluster grows from one to five and shrinks back under load, and loses no write", async () => {
  const cluster = await startCluster({ size: 1 });
  const first = cluster.members[0]!;
  const counters = new Counters(cluster, [first], { each: 4 });
  while (cluster.members.length < 5) {
    await cluster.addMember();
    await counters.advance(50);
  }
  const last = cluster.members.at(-1)!;
  await cluster
    .rpc(await cluster.leader())
    .call("MoveLeader", { targetID: await cluster.idOf(last) });
  // The leader goes first, and one member is asked to remove itself.
  for (const member of cluster.members.slice(1).reverse()) {
    const asked = member.name === "m3" ? member : first;
    await cluster.rpc(asked).call("MemberRemove", { ID: await cluster.idOf(member) });
    await member.exited;
    expect(member.log).toContain("was removed from the cluster");
    await counters.advance(50);
  }
  await counters.stop();
  expect(counters.errors).toEqual([]);
  await counters.expectNoneLostOrDoubled();
  expect((await cluster.rpc().call("MemberList", {})).members).toMatchObject([
    { name: "m1", clientURLs: [first.clientUrl] },
  ]);
});

test("a learner serves little, and is promoted only once it has caught up", async () => {
  const cluster = await startCluster({ size: 1 });
  const rpc = cluster.rpc();
  await rpc.put("k", "v");
  const { member: absent } = await rpc.call("MemberAdd", { ...nowhere, isLearner: true });
  await expect(rpc.call("MemberPromote", absent!)).rejects.toThrow("in sync with leader");
  await expect(
    rpc.call("MemberAdd", { peerURLs: ["http://127.0.0.1:2"], isLearner: true }),
  ).rejects.toThrow("too many learner members");
  await rpc.call("MemberRemove", absent!);

  const learner = await cluster.addMember({ isLearner: true });
  const ID = await cluster.idOf(learner);
  await expect.poll(() => cluster.rpc(learner).get("k", { serializable: true })).toBe("v");
  await expect(cluster.rpc(learner).get("k")).rejects.toThrow("rpc not supported for learner");
  await expect(cluster.rpc(learner).put("k")).rejects.toThrow("rpc not supported for learner");
  await expect(rpc.call("MoveLeader", { targetID: ID })).rejects.toThrow("bad leader transferee");
  await expect
    .poll(async () => (await rpc.call("MemberList", {})).members.map(({ name }) => name))
    .toContain(learner.name);
  await rpc.call("MemberPromote", { ID });
  await expect(rpc.call("MemberPromote", { ID })).rejects.toThrow(
    "can only promote a learner member",
  );
  expect(await cluster.rpc(learner).get("k")).toBe("v");
});

test("changes that make no sense are refused", async () => {
  const cluster = await startCluster({ size: 1 });
  const rpc = cluster.rpc();
  const [only] = cluster.members;
  await expect(rpc.call("MemberAdd", { peerURLs: [only!.peerUrl] })).rejects.toThrow(
    "Peer URLs already exists",
  );
  for (const peerURLs of [[], ["host:2380"], ["http://host"], ["http://host:1/path"]]) {
    await expect(rpc.call("MemberAdd", { peerURLs })).rejects.toThrow(
      "given member URLs are invalid",
    );
  }
  await expect(rpc.call("MemberRemove", { ID: 7 })).rejects.toThrow("member not found");
  await expect(rpc.call("MemberUpdate", { ID: 7, ...nowhere })).rejects.toThrow("member not found");
  const ID = await cluster.idOf(only!);
  await expect(rpc.call("MemberRemove", { ID })).rejects.toThrow("not enough started members");
  expect((await rpc.call("MemberUpdate", { ID, ...nowhere })).members).toMatchObject([nowhere]);
});

test.each([
  [3, "etcdserver: unhealthy cluster"],
  [5, "added"],
])("with one of %i members down, adding a voter gives: %s", async (size, outcome) => {
  const cluster = await startCluster({ size });
  const { leader, followers } = await cluster.roles();
  await followers[0]!.kill();
  // By the time that this commits, the leader has seen the connection close.
  await cluster.rpc(leader).put("k");
  const adding = cluster.rpc(leader).call("MemberAdd", nowhere);
  expect(
    await adding.then(
      () => "added",
      ({ details }) => details,
    ),
  ).toBe(outcome);
});

test("a new member at a removed member's address catches up under its own ID", async () => {
  const cluster = await startCluster();
  const { leader, followers } = await cluster.roles();
  const [replaced, bystander] = followers;
  const oldId = await cluster.idOf(replaced!);
  await replaced!.kill();
  await cluster.rpc(leader).call("MemberRemove", { ID: oldId });
  const { member } = await cluster.rpc(leader).call("MemberAdd", { peerURLs: [replaced!.peerUrl] });
  await cluster.rpc(leader).put("k", "v");
  await expect(replaced!.restart()).rejects.toThrow("was removed from the cluster");
  await replaced!.restart([
    `--data-dir=${replaced!.dataDir}-new`,
    "--initial-cluster-state=existing",
  ]);
  expect(await cluster.idOf(replaced!)).toBe(member!.ID);
  await bystander!.kill();
  await cluster.rpc(replaced).put("k", "w");
  await cluster.expectAgreement();
});

test("a member of another cluster is turned away", async ({ onTestFinished }) => {
  const cluster = new TestCluster();
  onTestFinished(() => cluster.close());
  await cluster.plan();
  const [stranger, ...others] = cluster.members;
  stranger!.start(["--initial-cluster-token=another"]);
  await Promise.all(others.map((member) => member.restart()));
  await cluster.rpc(others[0]).put("k", "v");
  await expect.poll(() => stranger!.log).toContain("it is of another cluster");
  expect(await stranger!.status()).toMatchObject({ leader: 0n, header: { revision: 1n } });
});

test("--force-new-cluster recovers from a lost majority", async () => {
  const cluster = await startCluster();
  const [survivor, lost] = cluster.members;
  await cluster.rpc(survivor).put("k", "v");
  await cluster.kill();
  await survivor!.restart(["--force-new-cluster"]);
  expect(await cluster.rpc(survivor).get("k")).toBe("v");
  expect((await cluster.rpc(survivor).call("MemberList", {})).members).toHaveLength(1);
  await expect(lost!.restart()).rejects.toThrow("was removed from the cluster");
  await survivor!.restart();
  await cluster.addMember();
  await cluster.expectAgreement();
});
