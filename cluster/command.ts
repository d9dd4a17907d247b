import { resolve } from "node:path";
import { OperatorError } from "../src/base/operator-error.ts";
import { defineCommand } from "../src/cli/command.ts";
import type { Command } from "../src/cli/command.ts";
import { flag } from "../src/cli/flags.ts";
import { integer, path } from "../src/cli/formats.ts";
import { runUntilSignal } from "../src/cli/lifetime.ts";
import type { Service } from "../src/cli/lifetime.ts";
import { LocalCluster } from "./local-cluster.ts";

const SIZE = 3;

export const command: Command = defineCommand({
  flags: {
    "data-dir": flag(path, "cluster.etcd", "The folder for the members' data and logs"),
    port: flag(integer(1, 65_000), "2379", "The first of six ports, for clients and peers in turn"),
  },
  run: (values) => runUntilSignal(() => start(resolve(values["data-dir"]), values.port)),
});

async function start(folder: string, firstPort: number): Promise<Service> {
  const ports = Array.from({ length: SIZE }, (_, position) => {
    const client = firstPort + 2 * position;
    return { client, peer: client + 1 };
  });
  const cluster = new LocalCluster({ folder, size: SIZE, ports });
  await cluster.start();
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
    stop() {
      isStopping = true;
      return cluster.stop();
    },
    stopped: Promise.all(exits).then(() => {
      if (!isStopping) throw new OperatorError("every member has exited");
    }),
  };
}
