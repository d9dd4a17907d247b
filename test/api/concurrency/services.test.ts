import { describe, expect, test } from "vitest";
import { Code } from "../../../src/wire/errors.ts";
import { SortTarget } from "../../../src/wire/messages.ts";
import { sharedCluster, startCluster } from "../../support/cluster.ts";
import { grant, keysByAge } from "../../support/leases.ts";
import { bytes } from "../../support/rpc.ts";
import type { Rpc } from "../../support/rpc.ts";

const cluster = sharedCluster();
const via = (position: number) => cluster.rpc(cluster.members[position % 3]);
const lineOf = (name: string, rpc = via(0)) => keysByAge(rpc, `${name}/`);
const keyOf = (name: string, lease: bigint) => `${name}/${lease.toString(16)}`;
const unlock = (key: string) => via(0).call("Unlock", { key: bytes(key) });
const revision = async () => (await via(0).call("Range", { key: bytes("any") })).header!.revision;

/** Starts a call. Its outcome is the reply, or the error's text. */
function contend(method: "Lock" | "Campaign", rpc: Rpc, name: string, lease: bigint, value = "") {
  const abort = new AbortController();
  const request = { name: bytes(name), lease, value: bytes(value) };
  const reply = rpc.call(method, request, { signal: abort.signal });
  const outcome = reply.then(
    () => "won",
    (error) => error.details,
  );
  return { lease, key: keyOf(name, lease), reply, outcome, cancel: () => abort.abort() };
}

/** Starts a call, and waits until it has written its key. */
async function enter(method: "Lock" | "Campaign", rpc: Rpc, name: string, lease?: bigint) {
  const before = await revision();
  const contender = contend(method, rpc, name, lease ?? (await grant(rpc)));
  await expect.poll(revision).toBeGreaterThan(before);
  return contender;
}

describe.each(["Lock", "Campaign"] as const)("%s", (method) => {
  test("is first come, first served, and a hand-over writes nothing but the release", async () => {
    const line = [];
    for (let place = 0; place < 6; place++) line.push(await enter(method, via(place), method));
    let wonAt = (await line[0]!.reply).header!.revision;
    for (const { key, reply } of line) {
      expect((await reply).header!.revision).toBe(wonAt);
      wonAt = (await unlock(key)).header!.revision;
    }
    expect(await lineOf(method)).toEqual([]);
  });

  test("leaves no key when it is abandoned, and the next in line moves up", async () => {
    const name = `abandon-${method}`;
    const holder = await enter(method, via(0), name);
    const quitter = await enter(method, via(1), name);
    const last = await enter(method, via(2), name);
    quitter.cancel();
    const late = via(1).call(method, { name: bytes(name) }, { timeoutMs: 500 });
    await expect(late).rejects.toMatchObject({ code: Code.DeadlineExceeded });
    await expect.poll(() => lineOf(name)).toEqual([holder.key, last.key]);
    await via(0).call("LeaseRevoke", { ID: holder.lease });
    expect(await last.outcome).toBe("won");
  });

  test("fails when its lease ends, or is unknown", async () => {
    const name = `lease-${method}`;
    await enter(method, via(0), name);
    const waiter = await enter(method, via(1), name);
    await via(2).call("LeaseRevoke", { ID: waiter.lease });
    expect(await waiter.outcome).toMatch(/^(mutex|election): session is expired$/);
    await expect(contend(method, via(1), name, waiter.lease).reply).rejects.toMatchObject({
      code: Code.Unknown,
      details: "etcdserver: requested lease not found",
    });
  });

  test("keeps its place through a compaction", async () => {
    const name = `compact-${method}`;
    const holder = await enter(method, via(0), name);
    const waiter = await enter(method, via(1), name);
    await via(0).call("Compact", { revision: await via(0).put("filler"), physical: true });
    await unlock(holder.key);
    expect(await waiter.outcome).toBe("won");
  });
});

test("clients on all members hold a lock one at a time, at the revision in the reply", async () => {
  let holders = 0;
  const work = async (client: number) => {
    const rpc = via(client);
    const lease = await grant(rpc);
    for (let round = 0; round < 8; round++) {
      const { key, header } = await rpc.call("Lock", { name: bytes("busy"), lease });
      expect(++holders).toBe(1);
      const then = { key: bytes("busy/"), rangeEnd: bytes("busy0"), revision: header!.revision };
      const { kvs } = await rpc.call("Range", { ...then, sortTarget: SortTarget.CREATE, limit: 1 });
      expect(kvs[0]!.key).toEqual(key);
      holders--;
      await rpc.call("Unlock", { key });
    }
  };
  await Promise.all(Array.from({ length: 9 }, (_, client) => work(client)));
});

test("a lock with no lease gets one of 60 seconds, and a negative ID keeps its sign", async () => {
  const { key } = await via(0).call("Lock", { name: bytes("own") });
  const ID = BigInt(`0x${key.toString().slice("own/".length)}`);
  expect((await via(1).call("LeaseTimeToLive", { ID })).grantedTTL).toBe(60n);
  await via(0).call("LeaseGrant", { ID: -255, TTL: 600 });
  const signed = await via(0).call("Lock", { name: bytes("signed"), lease: -255 });
  expect(signed.key.toString()).toBe("signed/-ff");
});

test("a retry takes over the place, so that giving up the first call does not cost it", async () => {
  const holder = await enter("Lock", via(0), "retry");
  const first = await enter("Lock", via(1), "retry");
  const other = await enter("Lock", via(1), "retry");
  const retry = await enter("Lock", via(2), "retry", first.lease);
  first.cancel();
  // One member's withdrawals keep their order, so this one shows that the first has been tried.
  other.cancel();
  await expect.poll(() => lineOf("retry")).toEqual([holder.key, first.key]);
  retry.cancel();
  await expect.poll(() => lineOf("retry")).toEqual([holder.key]);
});

test("an election is observed, proclaimed in and resigned from", async () => {
  const name = bytes("vote");
  const leaderValue = async () => (await via(2).call("Leader", { name })).kv!.value.toString();
  await expect(leaderValue()).rejects.toThrow("election: no leader");
  const campaign = async (value: string) =>
    (await via(0).call("Campaign", { name, lease: await grant(via(0)), value: bytes(value) }))
      .leader;
  const observer = via(1).stream("Observe");
  const observed = async () => (await observer.next()).kv!.value.toString();
  observer.send({ name });

  const ann = await campaign("ann");
  expect(await observed()).toBe("ann");
  const next = campaign("bob");
  await expect.poll(() => lineOf("vote")).toHaveLength(2);
  await via(2).call("Proclaim", { leader: ann, value: bytes("ann again") });
  expect(await leaderValue()).toBe("ann again");
  await via(2).call("Resign", { leader: { ...ann, rev: ann!.rev + 1n } });
  expect(await leaderValue()).toBe("ann again");
  await via(2).call("Resign", { leader: ann });
  const bob = await next;
  await via(2).call("Proclaim", { leader: bob, value: bytes("bob again") });
  await via(2).call("LeaseRevoke", { ID: bob!.lease });
  await campaign("cy");
  for (const value of ["ann again", "bob", "bob again", "cy"]) expect(await observed()).toBe(value);
  observer.cancel();

  for (const leader of [ann, { ...ann, rev: 0n }]) {
    await expect(via(2).call("Proclaim", { leader })).rejects.toThrow("election: not leader");
  }
  for (const method of ["Proclaim", "Resign"] as const) {
    await expect(via(2).call(method, {})).rejects.toThrow('"leader" field must be provided');
  }
});

test("a campaign is held to the limit on a request's size", async () => {
  const tooLarge = contend("Campaign", via(0), "large", await grant(via(0)), "x".repeat(1_600_000));
  expect(await tooLarge.outcome).toBe("etcdserver: request is too large");
});

test("waiters keep their places when the leader dies, and one that quits then leaves", async () => {
  const { leader, followers } = await cluster.roles();
  const survivor = cluster.rpc(followers[0]);
  const holder = await enter("Lock", survivor, "failover");
  const quitter = await enter("Lock", survivor, "failover");
  const waiter = await enter("Lock", survivor, "failover");
  leader.signal("SIGSTOP");
  quitter.cancel();
  await expect.poll(() => lineOf("failover", survivor)).toEqual([holder.key, waiter.key]);
  await leader.restart();
  await unlock(holder.key);
  expect(await waiter.outcome).toBe("won");
});

test("calls that time out leave no key that they made, even if their writes commit later", async () => {
  const { leader, followers } = await cluster.roles();
  const rpc = cluster.rpc(leader);
  const holder = await enter("Lock", rpc, "held");
  const before = await revision();
  for (const follower of followers) await follower.kill();
  const calls = [
    contend("Lock", rpc, "free", holder.lease),
    contend("Lock", rpc, "held", holder.lease),
  ];
  for (const { outcome } of calls) expect(await outcome).toBe("etcdserver: request timed out");
  await Promise.all(followers.map((follower) => follower.restart()));
  // Two puts and one withdrawal.
  await expect.poll(revision).toBe(before + 3n);
  await rpc.put("filler");
  expect([await lineOf("free"), await lineOf("held")]).toEqual([[], [holder.key]]);
});

test("a member that is asked to stop takes its waiters' keys with it", async () => {
  const { leader, followers } = await cluster.roles();
  const survivor = cluster.rpc(leader);
  const holder = await enter("Lock", survivor, "stop");
  const waiter = await enter("Lock", cluster.rpc(followers[0]), "stop");
  await followers[0]!.stop();
  await expect(waiter.reply).rejects.toThrow("server stopped");
  await expect.poll(() => lineOf("stop", survivor)).toEqual([holder.key]);
  await followers[0]!.restart();
});

test("a cancelled call's key goes even if its user has been deleted meanwhile", async () => {
  const rpc = (await startCluster({ size: 1, flags: ["--bcrypt-cost=4"] })).rpc();
  const name = bytes("guarded");
  await rpc.call("Lock", { name });
  await rpc.call("RoleAdd", { name: "root" });
  for (const user of ["root", "ann"]) {
    await rpc.call("UserAdd", { name: user, password: "secret" });
    await rpc.call("UserGrantRole", { user, role: "root" });
  }
  await rpc.call("AuthEnable", {});
  const logIn = async (user: string) => {
    const { token } = await rpc.call("Authenticate", { name: user, password: "secret" });
    return { metadata: { token } };
  };
  const [root, ann] = [await logIn("root"), await logIn("ann")];
  const line = { key: bytes("guarded/"), rangeEnd: bytes("guarded0") };
  const length = async () => (await rpc.call("Range", line, root)).count;

  const abort = new AbortController();
  const waiting = rpc.call("Lock", { name }, { ...ann, signal: abort.signal });
  await expect.poll(length).toBe(2n);
  await rpc.call("UserDelete", { name: "ann" }, root);
  abort.abort();
  await expect(waiting).rejects.toThrow("Cancelled");
  await expect.poll(length).toBe(1n);
});
