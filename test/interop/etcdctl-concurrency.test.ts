import { expect, test } from "vitest";
import { sharedCluster } from "../support/cluster.ts";
import { Daemon } from "../support/daemon.ts";
import { grant, keysByAge } from "../support/leases.ts";
import { etcdctl } from "../support/programs.ts";
import { bytes } from "../support/rpc.ts";

const cluster = sharedCluster();
const ctl = (...args: string[]) => etcdctl(cluster.endpoints, args);
const spawnCtl = (...args: string[]) =>
  new Daemon(["etcdctl", `--endpoints=${cluster.endpoints.join()}`, ...args]);
const lineOf = (name: string) => keysByAge(cluster.rpc(), `${name}/`);

test("lease grant, keep-alive, timetolive, list and revoke", async () => {
  const [, id = ""] = /^lease (\w{16}) granted with TTL\(60s\)/.exec(
    await ctl("lease", "grant", "60"),
  )!;
  await ctl("put", `--lease=${id}`, "leased", "value");
  expect(await ctl("lease", "keep-alive", "--once", id)).toBe(
    `lease ${id} keepalived with TTL(60)\n`,
  );
  expect(await ctl("lease", "timetolive", "--keys", id)).toMatch(
    /TTL\(60s\), remaining\(\d+s\), attached keys\(\[leased]\)/,
  );
  expect(await ctl("lease", "list")).toContain(id);
  await ctl("lease", "revoke", id);
  expect(await ctl("get", "leased")).toBe("");
  expect(await ctl("lease", "timetolive", id)).toContain("already expired");
});

test("lock runs a command while it holds the lock", async () => {
  expect(await ctl("lock", "job", "printenv", "ETCD_LOCK_KEY")).toMatch(/^job\/[0-9a-f]+\n$/);
  expect(await lineOf("job")).toEqual([]);
});

test.each([
  { method: "Lock", args: ["lock", "Lock"] },
  { method: "Campaign", args: ["elect", "Campaign", "proposal"] },
] as const)("$args.0 and the $method call wait for each other", async ({ method, args }) => {
  const rpc = cluster.rpc();
  const first = spawnCtl(...args);
  await expect.poll(() => first.lines[0]).toMatch(`${method}/`);
  const call = rpc.call(method, { name: bytes(method), lease: await grant(rpc) });
  await expect.poll(() => lineOf(method)).toHaveLength(2);
  const last = spawnCtl(...args);
  await expect.poll(() => lineOf(method)).toHaveLength(3);
  const [, ours, lastKey] = await lineOf(method);

  await first.stop("SIGINT");
  const revision = (await call).header!.revision;
  expect(await rpc.get(first.lines[0]!, { revision })).toBeUndefined();
  expect([await lineOf(method), last.lines]).toEqual([[ours, lastKey], []]);
  await rpc.call("Unlock", { key: bytes(ours!) });
  await expect.poll(() => last.lines[0]).toBe(lastKey);
});

test("elect --listen and Observe follow the same leaders, through a failover", async () => {
  const { leader, followers } = await cluster.roles();
  const observer = cluster.rpc(followers[0]).stream("Observe");
  observer.send({ name: bytes("boss") });
  const listener = spawnCtl("elect", "--listen", "boss");
  const heard = () => listener.lines.filter((line) => /^(ann|bob)$/.test(line));
  const ann = spawnCtl("elect", "boss", "ann");
  await expect.poll(heard).toEqual(["ann"]);
  expect((await observer.next()).kv!.value.toString()).toBe("ann");
  const bob = spawnCtl("elect", "boss", "bob");
  await expect.poll(() => lineOf("boss")).toHaveLength(2);

  await leader.kill();
  await cluster.leader();
  await ann.stop("SIGINT");
  await expect.poll(() => bob.lines).toContain("bob");
  await expect.poll(heard).toEqual(["ann", "bob"]);
  expect((await observer.next()).kv!.value.toString()).toBe("bob");
  observer.cancel();
  await leader.restart();
});
