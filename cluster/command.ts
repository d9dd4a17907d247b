import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { OperatorError } from "../src/base/operator-error.ts";
import { defineCommand } from "../src/cli/command.ts";
import type { Command } from "../src/cli/command.ts";
import { blameAccess, claimDataFolder } from "../src/cli/data-folder.ts";
import { flag } from "../src/cli/flags.ts";
import { integer, path } from "../src/cli/formats.ts";
import { runUntilSignal } from "../src/cli/lifetime.ts";
import type { Service } from "../src/cli/lifetime.ts";
import { LocalCluster } from "./local-cluster.ts";
import { isFree } from "./ports.ts";

const SIZE = 3;

export const command: Command = defineCommand({
  flags: {
    "data-dir": flag(path, "cluster.etcd", "The folder for the members' data and logs"),
    port: flag(integer(1, 65_000), "2379", "The first of six ports, for clients and peers in turn"),
  },
  run(values) {
    const folder = resolve(values["data-dir"]);
    return runUntilSignal(() =>
      start(folder, values.port).catch((error: unknown) => blameAccess(folder, error)),
    );
  },
});

async function start(folder: string, firstPort: number): Promise<Service> {
  const ports = Array.from({ length: SIZE }, (_, position) => {
    const client = firstPort + 2 * position;
    return { client, peer: client + 1 };
  });
  for (const port of ports.flatMap(({ client, peer }) => [client, peer])) {
    if (await isFree(port)) continue;
    throw new OperatorError(
      `port ${port} is in use; stop whatever holds it, or set another --port`,
    );
  }
  const claim = await claimDataFolder(folder);
  // The members remember each other's ports, and would wait at the old ones for ever.
  const portFile = join(folder, "port");
  const knownPort = existsSync(portFile) ? Number(readFileSync(portFile, "utf8")) : firstPort;
  if (knownPort !== firstPort) {
    throw new OperatorError(
      `the cluster in ${folder} has other ports; set --port=${knownPort}, or another --data-dir`,
    );
  }
  const cluster = new LocalCluster({ folder, size: SIZE, ports });
  await cluster.start();
  writeFileSync(portFile, `${firstPort}\n`);
  const leader = await cluster.leader();
  for (const member of cluster.members) {
    const role = member === leader ? "leader" : "follower";
    console.log(`${member.name}  ${member.clientUrl}  pid ${member.pid}  ${role}`);
  }
  console.log(`\nexport ETCDCTL_ENDPOINTS=${cluster.endpoints.join(",")}\n`);
  console.log(`Data and logs are in ${folder}. Press Ctrl-C to stop.`);

  let isStopping = false;
  const exits = cluster.members.map(async (member) => {
    const { code, signal } = await member.exited;
    if (!isStopping)
      console.log(`${member.name} exited (${signal ?? code}); see ${member.logFile}`);
  });
  return {
    async stop() {
      isStopping = true;
      await cluster.stop();
      await claim.release();
    },
    stopped: Promise.all(exits).then(() => {
      if (!isStopping) throw new OperatorError("every member has exited");
    }),
  };
}
