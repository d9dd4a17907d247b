import { writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { LOOPBACK, isFree } from "../../cluster/ports.ts";
import { tempFolder } from "../support/cluster.ts";
import { runQuorate } from "../support/programs.ts";
import { launch, reserveSixPorts } from "./rig.ts";

test("the launcher names the leader, outlives it, stops on Ctrl-C, and keeps the data", async () => {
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

  const elsewhere = [`--data-dir=${folder}`, `--port=${(await reserveSixPorts())[0]}`];
  expect(await runQuorate(["cluster", ...elsewhere])).toMatchObject({
    code: 1,
    stderr: expect.stringMatching(
      RegExp(`^quorate: .* has other ports; set --port=${ports[0]},.*\n$`),
    ),
  });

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
  expect(stderr).toMatch(RegExp(`^quorate: port ${ports[3]} is in use.*--port\n$`));
  expect(code).toBe(1);
});

test("a data folder that cannot be made gets one line", async () => {
  const file = join(tempFolder(), "file");
  writeFileSync(file, "");
  const flags = [`--data-dir=${file}`, `--port=${(await reserveSixPorts())[0]}`];
  const { code, stderr } = await runQuorate(["cluster", ...flags]);
  expect(stderr).toMatch(/^quorate: cannot write to the data folder .*--data-dir\n$/);
  expect(code).toBe(1);
});
