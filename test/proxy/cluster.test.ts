import { expect, test } from "vitest";
import { open } from "../client/rig.ts";
import { APP, QUORATE_SERVER, ROOT, enableAuth } from "../client/scenarios.ts";
import { startCluster } from "../support/cluster.ts";
import { openStream, under } from "../watch/scenarios.ts";
import { startProxy } from "./rig.ts";
import { proxyScenarios } from "./scenarios.ts";

proxyScenarios(QUORATE_SERVER);

test("a stream that can ask no more ends with its last permission, as on a member", async () => {
  const cluster = await startCluster({ size: 1, flags: ["--bcrypt-cost=4"] });
  const proxy = await startProxy(cluster.endpoints);
  const root = open(cluster.endpoints, { auth: ROOT });
  await enableAuth(root);
  const { token } = await root.call("Authenticate", { name: "app", password: APP.password });
  const streams = [cluster.endpoints[0]!, proxy.clientUrl].map((url) => openStream(url, { token }));
  for (const stream of streams) {
    for (const prefix of ["/app/a", "/app/b"]) stream.send({ createRequest: under(prefix) });
    stream.end();
    await stream.until(({ watchId }) => watchId === 1n);
  }
  await root.call("UserRevokeRole", { name: "app", role: "app" });
  for (const stream of streams) {
    const cancellations = [await stream.next(), await stream.next()];
    expect(cancellations).toMatchObject([{ canceled: true }, { canceled: true }]);
    const ending = { code: 7, details: "etcdserver: permission denied" };
    await expect(stream.next()).rejects.toMatchObject(ending);
  }
});
