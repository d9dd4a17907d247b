import { beforeAll, expect, test } from "vitest";
import { PermissionType } from "../../../src/wire/messages.ts";
import { sharedCluster, startCluster } from "../../support/cluster.ts";
import { outrunLog } from "../../support/outrun-log.ts";
import { bytes } from "../../support/rpc.ts";
import { BAD_TOKEN, CHEAP_HASHES, DENIED, NO_USER, Visitor } from "../../auth/rig.ts";
import { leaderOf, logIn, outcome, prefix, secure, textOf } from "../../auth/rig.ts";

const cluster = sharedCluster({ flags: [CHEAP_HASHES], proxied: true });
let root: Visitor;
beforeAll(async () => void (root = await secure(cluster.rpc())));

let users = 0;
/** A user with one prefix, logged in at a follower that knows of it. `admin` is at the leader. */
async function scene() {
  const leader = await leaderOf(cluster, root);
  const follower = cluster.members.find((member) => member !== leader)!;
  const admin = root.at(cluster.rpc(leader));
  const name = `user${++users}`;
  const home = `/${name}/`;
  await admin.addUser(name, home);
  const user = await logIn(cluster.rpc(follower), name);
  await user.get(home);
  return { follower, admin, name, home, user };
}

type Scene = Awaited<ReturnType<typeof scene>>;

test("a member that lags lets nothing through on a permission that is gone", async () => {
  const { follower, admin, name, home, user } = await scene();
  const { ID } = await user.call("LeaseGrant", { TTL: 600 });
  await user.call("Put", { key: bytes(`${home}leased`), lease: ID });
  await admin.call("UserGrantRole", { user: name, role: "root" });
  await user.call("UserList");

  cluster.proxies.isolate(follower.name);
  await admin.call("UserRevokeRole", { name, role: "root" });
  await admin.revoke(name, home);
  const attempts = {
    Put: user.put(`${home}late`),
    Range: user.get(home),
    Txn: user.call("Txn", { compare: [{ key: bytes(home) }] }),
    RangeStream: user.ask("RangeStream", prefix(home)),
    LeaseTimeToLive: user.call("LeaseTimeToLive", { ID, keys: true }),
    LeaseKeepAlive: user.ask("LeaseKeepAlive", { ID }),
    LeaseRevoke: user.call("LeaseRevoke", { ID }),
    Lock: user.call("Lock", { name: bytes(`${home}lock`) }),
    Compact: user.call("Compact", { revision: 1 }),
    UserList: user.call("UserList"),
    UserGrantRole: user.call("UserGrantRole", { user: name, role: "root" }),
    MemberRemove: user.call("MemberRemove", { ID: 1 }),
  };
  const outcomes = Object.entries(attempts).map(async ([method, call]) => [
    method,
    await outcome(call),
  ]);
  // This follows them on one connection, and shows that they met the old permissions.
  expect(await outcome(user.get(home, { serializable: true }))).toBe("ok");
  cluster.proxies.heal();
  expect(await Promise.all(outcomes)).toEqual(Object.keys(attempts).map((each) => [each, DENIED]));
  expect((await admin.call("Range", prefix(home))).count).toBe(1n);
});

test("a member that lags does not refuse a token or a grant that it has yet to hear of", async () => {
  const { follower, admin, name, home, user } = await scene();
  cluster.proxies.isolate(follower.name);
  await admin.grant(name, "/new/");
  const again = (await logIn(admin.rpc, name)).at(user.rpc);
  const attempts = [
    user.put("/new/a"),
    again.get(home, { serializable: true }),
    user.watch(prefix("/new/")),
  ];
  await user.get(home, { serializable: true });
  cluster.proxies.heal();
  expect(await Promise.all(attempts.map(outcome))).toEqual(["ok", "ok", "ok"]);
});

test("a refused watch leaves the stream's other watches alone", async () => {
  const { admin, home, user } = await scene();
  const stream = await user.watch(prefix(home));
  stream.send({ createRequest: prefix("/") });
  stream.send({ createRequest: prefix(`${home}sub/`) });
  expect(await stream.next()).toMatchObject({
    watchId: -1n,
    created: true,
    canceled: true,
    cancelReason: `rpc error: code = PermissionDenied desc = ${DENIED}`,
  });
  expect(await stream.next()).toMatchObject({ watchId: 1n, created: true, canceled: false });
  await admin.put(home);
  expect(await stream.next()).toMatchObject({ watchId: 0n, events: [{}] });
});

test.each<[string, (scene: Scene) => Promise<unknown>, string]>([
  ["its grant is revoked", ({ admin, name, home }) => admin.revoke(name, home), DENIED],
  ["its grant turns to write", (s) => s.admin.grant(s.name, s.home, PermissionType.WRITE), DENIED],
  [
    "its role is revoked",
    ({ admin, name }) => admin.call("UserRevokeRole", { name, role: name }),
    DENIED,
  ],
  ["its role is deleted", ({ admin, name }) => admin.call("RoleDelete", { role: name }), DENIED],
  ["its user is deleted", ({ admin, name }) => admin.call("UserDelete", { name }), BAD_TOKEN],
  [
    "its password changes",
    ({ admin, name }) => admin.call("UserChangePassword", { name }),
    BAD_TOKEN,
  ],
])("a watch ends, with no later event, when %s", async (_, takeAway, reason) => {
  const current = await scene();
  const { admin, home, user, follower } = current;
  const stream = await user.watch(prefix(home));
  // The follower gets the change and the event together.
  cluster.proxies.isolate(follower.name);
  await takeAway(current);
  await admin.put(`${home}secret`);
  cluster.proxies.heal();
  const { canceled, watchId, events, cancelReason } = await stream.next();
  expect([canceled, watchId, events, textOf(cancelReason)]).toEqual([true, 0n, [], reason]);
});

test("a stream that can ask no more ends with its last watch", async () => {
  const { admin, name, home, user } = await scene();
  const stream = await user.watch(prefix(home));
  stream.end();
  // This follows the half-close on one connection.
  await user.get(home);
  await admin.revoke(name, home);
  expect((await stream.next()).canceled).toBe(true);
  expect(await outcome(stream.next())).toBe(DENIED);
});

test("a watch that another grant still covers goes on", async () => {
  const { admin, name, home, user } = await scene();
  await admin.grant(name, `${home}kept/`);
  const stream = await user.watch(prefix(`${home}kept/`));
  await admin.revoke(name, home);
  await admin.put(`${home}kept/a`);
  expect((await stream.next()).events).toHaveLength(1);
});

test("an observer hears of no leader after its permission is gone", async () => {
  const { admin, name, home, user } = await scene();
  await admin.put(`${home}vote/1`, "first");
  const stream = user.stream("Observe");
  stream.send({ name: bytes(`${home}vote`) });
  await stream.next();
  await admin.revoke(name, home);
  await admin.put(`${home}vote/1`, "second");
  expect(await outcome(stream.next())).toBe(DENIED);
});

test("a call that waits for a lock does not get it after its permission is gone", async () => {
  const { admin, name, home, user } = await scene();
  const lock = { name: bytes(`${home}lock`) };
  const inLine = async () => (await admin.call("Range", prefix(`${home}lock/`))).count;
  const { key } = await admin.call("Lock", lock);
  const waiting = outcome(user.call("Lock", lock));
  await expect.poll(inLine).toBe(2n);
  await admin.revoke(name, home);
  await admin.call("Unlock", { key });
  expect(await waiting).toBe(DENIED);
  await expect.poll(inLine).toBe(0n);
});

test("a RangeStream stops between chunks", async () => {
  const { admin, name, home, user } = await scene();
  const value = Buffer.alloc(1_000_000);
  for (let i = 0; i < 30; i++) await admin.put(home + i, value);
  const stream = user.stream("RangeStream");
  stream.send(prefix(home));
  let keys = (await stream.next()).rangeResponse!.kvs.length;
  await admin.revoke(name, home);
  await outcome(user.get(home));
  const readOn = async () => {
    for await (const { rangeResponse } of stream) keys += rangeResponse!.kvs.length;
  };
  expect(await outcome(readOn())).toBe(DENIED);
  expect(keys).toBeLessThan(30);
});

test("members judge alike after a restart and a snapshot, which also ends watches", async () => {
  const { follower, admin, name, home, user } = await scene();
  const stream = await user.watch(prefix(home));
  follower.signal("SIGSTOP");
  cluster.proxies.sever(follower.name);
  await admin.revoke(name, home);
  await admin.put(`${home}secret`);
  await admin.addUser("late", "/late/");
  await admin.grant("late", "/read/", PermissionType.READ);
  const late = await logIn(admin.rpc, "late");
  const others = cluster.members.filter((member) => member !== follower);
  await outrunLog(others.map((member) => root.at(cluster.rpc(member))));
  cluster.proxies.heal({ dropHeld: true });
  follower.signal("SIGCONT");
  expect(await stream.next()).toMatchObject({ canceled: true, events: [] });
  await expect.poll(() => follower.log).toMatch("installed a peer's state");
  await cluster.members.find((member) => member !== follower)!.restart();

  const views = [];
  for (const member of cluster.members) {
    const there = late.at(cluster.rpc(member));
    const tries = [
      there.put("/late/a"),
      there.put("/read/a"),
      there.get("/read/a"),
      there.get(home),
    ];
    expect(await Promise.all(tries.map(outcome))).toEqual(["ok", DENIED, "ok", DENIED]);
  }
  for (const member of cluster.members) {
    const there = root.at(cluster.rpc(member));
    views.push(
      `${(await there.call("AuthStatus")).authRevision} ${(await there.call("HashKV")).hash}`,
    );
  }
  expect(new Set(views).size).toBe(1);
});

test("enabling auth ends open watches, and a new member replays nothing to strangers", async () => {
  const open = await startCluster({ size: 1, flags: [CHEAP_HASHES], proxied: true });
  const nobody = new Visitor(open.rpc());
  await nobody.put("/old", "written before auth");
  const stream = await nobody.watch(prefix("/"));
  const admin = await secure(open.rpc());
  await admin.put("/secret");
  expect(textOf((await stream.next()).cancelReason)).toBe(NO_USER);

  const newcomer = await open.planMember();
  await admin.call("MemberAdd", { peerURLs: [newcomer.peerUrl], isLearner: true });
  // So that it serves clients well before the first entries reach it.
  open.proxies.slow("m1", 200);
  newcomer.start([`--initial-cluster=${open.initialCluster}`, "--initial-cluster-state=existing"]);
  const early = nobody.at(open.rpc(newcomer));
  await early.call("Status");
  const read = outcome(early.get("/old", { serializable: true }));
  await early.call("Status");
  open.proxies.heal();
  expect(await read).toBe(NO_USER);
});
