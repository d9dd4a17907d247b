import { createHash } from "node:crypto";
import { readFileSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import bcrypt from "bcrypt";
import { beforeAll, describe, expect, test } from "vitest";
import { sharedCluster, startCluster } from "../../support/cluster.ts";
import { BAD_LOGIN, BAD_TOKEN, CHEAP_HASHES, NO_USER, Visitor } from "../../auth/rig.ts";
import { leaderOf, logIn, outcome, passwordOf, secure } from "../../auth/rig.ts";

const base64 = (text: string) => Buffer.from(text).toString("base64");

describe("on three members", () => {
  const cluster = sharedCluster({ flags: [CHEAP_HASHES, "--log-level=debug"] });
  const everywhere = (visitor: Visitor) =>
    Promise.all(cluster.members.map((each) => outcome(visitor.at(cluster.rpc(each)).get("/a"))));
  let root: Visitor;
  beforeAll(async () => void (root = await secure(cluster.rpc())));

  async function newUser(name: string) {
    await root.addUser(name, "/");
    return logIn(cluster.rpc(), name);
  }

  test("a token works on every member at once, and after they all restart", async () => {
    const user = await newUser("roamer");
    expect(await everywhere(user)).toEqual(["ok", "ok", "ok"]);
    // One comes back from its database alone, and the others replay their logs.
    await cluster.members[0]!.stop();
    await Promise.all(cluster.members.map((member) => member.restart()));
    expect(await everywhere(user)).toEqual(["ok", "ok", "ok"]);
  });

  test("a token may come as `authorization`, with or without Bearer", async () => {
    for (const authorization of [root.token!, `Bearer ${root.token}`]) {
      expect(
        await outcome(cluster.rpc().call("UserList", {}, { metadata: { authorization } })),
      ).toBe("ok");
    }
  });

  test("a new password ends the old one and its tokens, though the old one was remembered", async () => {
    const user = await newUser("mover");
    await everywhere(user);
    await root.call("UserChangePassword", { name: "mover", password: "new" });
    expect(await everywhere(user)).toEqual([BAD_TOKEN, BAD_TOKEN, BAD_TOKEN]);
    expect(await outcome(logIn(cluster.rpc(), "mover"))).toBe(BAD_LOGIN);
    expect(await everywhere(await logIn(cluster.rpc(), "mover", "new"))).toEqual([
      "ok",
      "ok",
      "ok",
    ]);
  });

  test("a deleted user's token does not serve the next user of that name", async () => {
    const user = await newUser("twice");
    await root.call("UserDelete", { name: "twice" });
    expect(await everywhere(user)).toEqual([BAD_TOKEN, BAD_TOKEN, BAD_TOKEN]);
    await root.call("RoleDelete", { role: "twice" });
    await newUser("twice");
    expect(await everywhere(user)).toEqual([BAD_TOKEN, BAD_TOKEN, BAD_TOKEN]);
  });

  test("a login fails if the password changes while it is being checked", async () => {
    const [name, hashedPassword] = ["slow", base64(await bcrypt.hash("new", 4))];
    await root.addUser(name);
    // The work doubles until the change falls within it.
    for (let cost = 12, hasRaced = false; !hasRaced; cost++) {
      const slowHash = base64(await bcrypt.hash("old", cost));
      await root.call("UserChangePassword", { name, hashedPassword: slowHash });
      let isChecking = true;
      const login = outcome(logIn(cluster.rpc(), name, "old")).finally(() => (isChecking = false));
      // By the end of this read, the login has read the old hash.
      await root.call("AuthStatus");
      await root.call("UserChangePassword", { name, hashedPassword });
      hasRaced = isChecking;
      if (hasRaced) expect(await login).toBe(BAD_LOGIN);
    }
  });

  test("nobody logs in as a user without a password", async () => {
    await root.call("UserAdd", { name: "certified", options: { noPassword: true } });
    await root.call("UserChangePassword", { name: "certified", password: "x" });
    await root.addUser("emptied");
    await root.call("UserChangePassword", { name: "emptied" });
    for (const name of ["certified", "emptied", "absent"]) {
      for (const password of ["", "x"]) {
        expect(await outcome(logIn(cluster.rpc(), name, password))).toBe(BAD_LOGIN);
      }
    }
  });

  test("a password that bcrypt would cut short, or a hash that is none, is refused", async () => {
    const add = (more: object) => outcome(root.call("UserAdd", { name: "odd", ...more }));
    expect(await add({ password: "x".repeat(73) })).toMatch("exceeds 72 bytes");
    expect(await add({ hashedPassword: base64("plain") })).toMatch("not a bcrypt hash");
  });

  test("a login that is far too long does not wait for a hash", async () => {
    const login = logIn(cluster.rpc(), "root", "x".repeat(100_000));
    expect(await outcome(login)).toBe("etcdserver: request is too large");
  });

  test("no password or token is in any member's files or log lines", async () => {
    const user = await newUser("private");
    await user.put("/marker", "a value that is stored");
    await everywhere(user);
    await outcome(logIn(cluster.rpc(), "private", "a mistyped password"));
    const secrets = [passwordOf("private"), "a mistyped password", user.token!, root.token!];
    for (const { dataDir, log } of cluster.members) {
      const files = readdirSync(dataDir, { recursive: true, withFileTypes: true })
        .filter((entry) => entry.isFile())
        .map((entry) => readFileSync(join(entry.parentPath, entry.name)));
      const all = Buffer.concat([...files, Buffer.from(log)]);
      expect(all.includes("a value that is stored")).toBe(true);
      expect(secrets.filter((secret) => all.includes(secret))).toEqual([]);
    }
  });

  test("what the log holds of a token is no token", async () => {
    const digest = createHash("sha256").update(root.token!).digest("base64url");
    expect(await outcome(new Visitor(cluster.rpc(), digest).get("/a"))).toBe(BAD_TOKEN);
  });

  test("300 logins at once start no election and let no lease lapse", async () => {
    const hashedPassword = base64(await bcrypt.hash("shared", 10));
    await root.call("UserAdd", { name: "crowd", hashedPassword });
    const rpc = cluster.rpc(await leaderOf(cluster, root));
    const admin = root.at(rpc);
    const { ID, header } = await admin.call("LeaseGrant", { TTL: 3 });
    const renewals = admin.stream("LeaseKeepAlive");
    // Each wrong one costs a whole hash.
    const passwords = Array.from({ length: 300 }, (_, i) => (i % 6 === 0 ? `wrong${i}` : "shared"));
    let isOver = false;
    const logins = Promise.all(passwords.map((each) => outcome(logIn(rpc, "crowd", each))));
    void logins.then(() => (isOver = true));
    while (!isOver) {
      renewals.send({ ID });
      expect((await renewals.next()).TTL).toBe(3n);
      expect((await admin.put("/busy")).header!.raftTerm).toBe(header!.raftTerm);
      await sleep(50);
    }
    renewals.cancel();
    expect(await logins).toEqual(passwords.map((each) => (each === "shared" ? "ok" : BAD_LOGIN)));
  });

  test("disabling auth lets everyone in, and ends the tokens for good", async () => {
    await root.call("AuthDisable");
    const nobody = new Visitor(cluster.rpc());
    expect(await everywhere(nobody)).toEqual(["ok", "ok", "ok"]);
    expect(await everywhere(root)).toEqual(["ok", "ok", "ok"]);
    expect(await outcome(logIn(cluster.rpc(), "root"))).toMatch("authentication is not enabled");
    await nobody.call("AuthEnable");
    expect(await everywhere(nobody)).toEqual([NO_USER, NO_USER, NO_USER]);
    expect(await everywhere(root)).toEqual([BAD_TOKEN, BAD_TOKEN, BAD_TOKEN]);
    root = await logIn(cluster.rpc(), "root");
  });
});

test("use on one member keeps a token alive on all, and a watch outlives an unused one", async () => {
  const cluster = await startCluster({ flags: [CHEAP_HASHES, "--auth-token-ttl=3"] });
  const [here, there] = cluster.members.map((member) => cluster.rpc(member));
  const busy = await secure(here!);
  const idle = await logIn(there!, "root");
  const watch = await idle.watch({ key: Buffer.from("k") });
  // To ask about the idle token is to use it, so each question follows a whole TTL of silence.
  do {
    for (const endMs = Date.now() + 3500; Date.now() < endMs; await sleep(50)) await busy.get("k");
  } while ((await outcome(idle.get("k"))) === "ok");
  expect(await outcome(idle.at(here!).get("k"))).toBe(BAD_TOKEN);
  await busy.at(there!).put("k");
  expect((await watch.next()).events).toHaveLength(1);
  watch.send({ createRequest: { key: Buffer.from("k") } });
  expect(await watch.next()).toMatchObject({
    watchId: -1n,
    cancelReason: `rpc error: code = Unauthenticated desc = ${BAD_TOKEN}`,
  });
});
