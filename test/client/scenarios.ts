// The client's tests, for any server that speaks etcd's API.
import { describe, expect, test } from "vitest";
import { PermissionType, UnknownOutcomeError, isEtcdError } from "../../src/client/index.ts";
import type { Client } from "../../src/client/index.ts";
import { ETCD, QUORATE, sharedCluster, startCluster } from "../support/cluster.ts";
import { kvScenarios } from "./kv-scenarios.ts";
import { leaseScenarios } from "./lease-scenarios.ts";
import { Relay } from "./relay.ts";
import { brief, freshPrefix, open, revisions, take } from "./rig.ts";
import { watchScenarios } from "./watch-scenarios.ts";

export interface Server {
  readonly command: readonly string[];
  /** Makes progress notices frequent. */
  readonly progressFlag: string;
  readonly ordersProgress: boolean;
}

export const QUORATE_SERVER: Server = {
  command: QUORATE,
  progressFlag: "--watch-progress-notify-interval=200ms",
  ordersProgress: true,
};

/** Debian's, which is 3.4.23. */
export const ETCD_SERVER: Server = {
  command: ETCD,
  progressFlag: "--experimental-watch-progress-notify-interval=200ms",
  ordersProgress: false,
};

export const ROOT = { username: "root", password: "secret" };
export const APP = { username: "app", password: "secret" };

/** The user `app` may read and write the keys under /app/. */
export async function enableAuth(client: Client) {
  for (const { username: name, password } of [ROOT, APP]) {
    await client.call("UserAdd", { name, password });
    await client.call("RoleAdd", { name });
    await client.call("UserGrantRole", { user: name, role: name });
  }
  const range = { key: Buffer.from("/app/"), rangeEnd: Buffer.from("/app0") };
  const perm = { permType: PermissionType.READWRITE, ...range };
  await client.call("RoleGrantPermission", { name: "app", perm });
  await client.call("AuthEnable");
}

export function clientScenarios({ command, progressFlag, ordersProgress }: Server) {
  describe("on three members", () => {
    const cluster = sharedCluster({ command, flags: [progressFlag] });
    kvScenarios(cluster);
    watchScenarios(cluster, { ordersProgress });
    leaseScenarios(cluster);

    test("writes and a watch ride through the death of their member", async () => {
      const client = open(cluster.endpoints);
      const key = freshPrefix();
      const watch = client.watch({ key });
      await watch.created;
      const acknowledged: number[] = [];
      for (let round = 0; round < 20; round++) {
        const put = client.put(key, "").then(
          ({ header }) => acknowledged.push(header.revision),
          (error) => expect(error).toBeInstanceOf(UnknownOutcomeError),
        );
        if (round === 10) await cluster.members[0]!.kill();
        await put;
      }
      const events = await take(watch, (await client.get(key)).kv!.version);
      expect(events.map(({ version }) => version)).toEqual(events.map((_, n) => n + 1));
      expect(revisions(events)).toEqual(expect.arrayContaining(acknowledged));
      expect(acknowledged.length).toBeGreaterThan(16);
    });
  });

  test("logs in when auth comes on, and again when its token has ended", async () => {
    const cluster = await startCluster({ command, size: 1, flags: ["--bcrypt-cost=4"] });
    const relay = await Relay.before(cluster.endpoints[0]!);
    const [root, app] = [open(cluster.endpoints, { auth: ROOT }), open(relay.url, { auth: APP })];
    await enableAuth(root);
    const endTokens = () =>
      root.call("UserChangePassword", { name: "app", password: APP.password });
    const old = app.watch({ prefix: "/app/" });
    await old.created;

    await endTokens();
    await app.put("/app/a", "1");
    await endTokens();
    const added = app.watch({ prefix: "/app/" });
    await added.created;
    await endTokens();
    relay.reset();
    await root.put("/app/b", "2");
    expect(brief(await take(old, 2))).toEqual(["put a=1", "put b=2"]);
    expect(brief(await take(added, 1))).toEqual(["put b=2"]);

    const locker = open(cluster.endpoints, { auth: APP });
    await locker.get("/app/a");
    await endTokens();
    await locker.call("Lock", { name: Buffer.from("/app/lock") });
    expect(await take(old, 1)).toMatchObject([{ type: "put" }]);

    const denied = (error: unknown) => isEtcdError(error, "permissionDenied");
    await expect(app.watch({ key: "/other" }).next()).rejects.toSatisfy(denied);
    await expect(app.get("/other")).rejects.toSatisfy(denied);
    await expect(app.call("Lock", { name: Buffer.from("/other") })).rejects.toSatisfy(denied);
    await root.put("/app/c", "3");
    expect(brief(await take(old, 1))).toEqual(["put c=3"]);
    const impostor = open(cluster.endpoints, { auth: { ...APP, password: "guess" } });
    await expect(impostor.get("/app/a")).rejects.toThrow("authentication failed");
    await expect(impostor.watch({ key: "/app/a" }).next()).rejects.toThrow("authentication failed");
  });
}
