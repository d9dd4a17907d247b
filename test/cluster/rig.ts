import { expect, onTestFinished } from "vitest";
import { claimPort, reservePort } from "../../cluster/ports.ts";
import { QUORATE } from "../support/cluster.ts";
import { Daemon } from "../support/daemon.ts";
import { Rpc } from "../support/rpc.ts";

export async function reserveSixPorts() {
  for (;;) {
    const first = await reservePort();
    const rest = [1, 2, 3, 4, 5].map((offset) => first + offset);
    if ((await Promise.all(rest.map(claimPort))).every(Boolean)) return [first, ...rest];
  }
}

export async function launch(folder: string, port: number, command = QUORATE) {
  const daemon = new Daemon([...command, "cluster", `--data-dir=${folder}`, `--port=${port}`]);
  await expect.poll(() => daemon.output, { timeout: 60_000 }).toContain("Ctrl-C");
  const members = daemon.lines.slice(0, 3).map((line) => {
    const [name, url, , pid, role] = line.split(/ +/);
    const rpc = new Rpc(url!);
    onTestFinished(() => rpc.close());
    return { name, url, pid: Number(pid), role, rpc };
  });
  return { daemon, members };
}
