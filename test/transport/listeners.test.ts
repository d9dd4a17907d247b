import { once } from "node:events";
import { connect } from "node:net";
import { expect, onTestFinished, test } from "vitest";
import { reservePort } from "../../cluster/ports.ts";
import { limitedQuorate, startCluster } from "../support/cluster.ts";

const OPEN_FILES = 400;

/** Opens as many connections as the member may have files. */
async function flood(url: string) {
  const { hostname, port } = new URL(url);
  const sockets = Array.from({ length: OPEN_FILES }, () => connect(Number(port), hostname));
  const end = () => sockets.forEach((socket) => socket.destroy());
  onTestFinished(end);
  for (const socket of sockets) socket.on("error", () => {}).resume();
  await Promise.all(sockets.map((socket) => once(socket, "connect")));
  return { end, refused: () => sockets.filter((socket) => socket.destroyed).length };
}

test("connections to every port leave a member the files that it needs", async () => {
  const metricsUrl = `http://127.0.0.1:${await reservePort()}`;
  const cluster = await startCluster({
    size: 1,
    command: limitedQuorate(`-n ${OPEN_FILES}`),
    flags: ["--log-level=warn", `--listen-metrics-urls=${metricsUrl}`],
  });
  const [member, rpc] = [cluster.members[0]!, cluster.rpc()];
  await rpc.put("greeting", "hello");
  const floods = await Promise.all([member.clientUrl, member.listenPeerUrl, metricsUrl].map(flood));
  for (const { refused } of floods) await expect.poll(refused).toBeGreaterThan(0);

  // These need new files, for the log and for the state.
  for (let i = 0; i < 10; i++) await rpc.put("large", Buffer.alloc(1_000_000));
  await rpc.call("Defragment", {});
  expect(member.log).toContain("raise the limit on open files");

  for (const { end } of floods) end();
  await expect.poll(async () => (await fetch(`${member.clientUrl}/health`)).status).toBe(200);
});
