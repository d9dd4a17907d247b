import { join } from "node:path";
import { expect, test } from "vitest";
import { startCluster } from "../support/cluster.ts";
import { run } from "../support/programs.ts";

/** Debian's packages are for Debian's Python, whatever else is on the path. */
const PYTHON = "/usr/bin/python3";

test("Python's etcd3gw uses keys, leases, watches and locks through the gateway", async () => {
  if ((await run([PYTHON, "-c", "import etcd3gw"])).code !== 0) {
    throw new Error(
      "this test needs etcd3gw; install it with: sudo apt-get install python3-etcd3gw",
    );
  }
  const { followers } = await (await startCluster()).roles();
  const script = join(import.meta.dirname, "use_etcd3gw.py");
  const { stdout, stderr } = await run([PYTHON, script, new URL(followers[0]!.clientUrl).port]);
  expect(stderr).toBe("");
  expect(JSON.parse(stdout)).toEqual({
    version: "3.7.1",
    members: 3,
    create: [true, false],
    replace: [true, false],
    list: ["3"],
    delete: [true, false],
    lease: [60, true, ["leased/key"]],
    events: ["PUT", "DELETE"],
    lock: [true, false, true, true],
  });
});
