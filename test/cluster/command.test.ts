import { createServer } from "node:net";
import { expect, onTestFinished, test } from "vitest";
import { LOOPBACK, claimPort, isFree, reservePort } from "../../cluster/ports.ts";
import { QUORATE, tempFolder } from "../support/cluster.ts";
import { Daemon } from "../support/daemon.ts";
import { runQuorate } from "../support/programs.ts";
import { Rpc } from "../support/rpc.ts";

async function reserveSixPorts() {
  for (;;) {
    const first = await reservePort();
    const rest = [1, 2, 3, 4, 5].map((offset) => first + offset);
    if ((await Promise.all(rest.map(claimPort))).every(Boolean)) return [first, ...rest];
  }
}

async function launch(folder: string, port: number) {
  const daemon = new Daemon([...QUORATE, "cluster", `--data-dir=${folder}`, `--port=${port}`]);
  await expect.poll(() => daemon.output, { timeout: 60_000 }).toContain("Ctrl-C");
  const members = daemon.lines.slice(0, 3).map((line) => {
    const [name, url, , pid, role] = line.split(/ +/);
    const rpc = new Rpc(url!);
    onTestFinished(() => rpc.close());
    return { name, url, pid: Number(pid), role, rpc };
  });
  return { daemon, members };
}

test("it names the leader, outlives it, stops on Ctrl-C, and keeps the data", async () => {
  const [folder, ports] = [tempFolder(), await reserveSixPorts()];
  const { daemon, members } = await launch(folder, ports[0]!);
  expect(members[0]!.url).toBe(`http://127.0.0.1:${ports[0]}`);
  const leader = members.find(({ role }) => role === "leader")!;
  process.kill(leader.pid, "SIGKILL");
  await expect.poll(() => daemon.output).toContain(`${leader.name} exited (SIGKILL)`);
  await members.find((member) => member !== leader)!.rpc.put("greeting", "hello");

  await daemon.stop("SIGINT");
  expect(await daemon.exited).toBe(0);
  for (const { pid } of members) expect(() => process.kill(pid, 0)).toThrow("ESRCH");

  const again = await launch(folder, ports[0]!);
  for (const { rpc } of again.members) expect(await rpc.get("greeting")).toBe("hello");
});

test("no member outlives a launcher that is killed", async () => {
  const ports = await reserveSixPorts();
  const { daemon } = await launch(tempFolder(), ports[0]!);
  await daemon.stop("SIGKILL");
  await expect.poll(() => Promise.all(ports.map(isFree))).not.toContain(false);
});

test("a port in use gets one line", async () => {
  const ports = await reserveSixPorts();
  const holder = createServer();
  await new Promise<void>((resolve) => holder.listen(ports[3], LOOPBACK, resolve));
  onTestFinished(() => void holder.close());
  const flags = [`--data-dir=${tempFolder()}`, `--port=${ports[0]}`];
  const { code, stderr } = await runQuorate(["cluster", ...flags]);
  expect(stderr).toMatch(RegExp(`^quorate: port ${ports[3]} is in use.*\n$`));
  expect(code).toBe(1);
});
