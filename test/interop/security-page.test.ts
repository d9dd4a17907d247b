import { spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { reservePort } from "../../cluster/ports.ts";
import { packageRoot } from "../../src/base/package-root.ts";
import { QUORATE, tempFolder } from "../support/cluster.ts";

const PORT = /\b[123]23(79|80)\b/g;

const attempts = `
  echo "- without a certificate"; etcdctl --dial-timeout 1s --command-timeout 1s get /app/greeting || echo refused
  echo "- as a peer"; ETCDCTL_ENDPOINTS=https://127.0.0.1:12379 as peer --dial-timeout 1s --command-timeout 1s get /app/greeting || echo refused
  echo "- as a name that is no user"; as server member list || echo refused
  echo "- app as an admin"; as app user list || echo refused
  echo "- with root's token"; as root user add ann:secret; as root user grant-role ann root; as app --user ann:secret user list`;

test("the commands in docs/security.md make a cluster that keeps strangers out", async () => {
  const page = readFileSync(join(packageRoot, "docs/security.md"), "utf8");
  const blocks = [...page.matchAll(/^```sh\n(.*?)^```/gms)].map(([, commands]) => commands);
  const ports = new Map<string, number>();
  for (const port of new Set(page.match(PORT))) ports.set(port, await reservePort());
  const quorate = `quorate() { exec ${QUORATE.map((word) => `'${word}'`).join(" ")} "$@"; }`;
  const script = [quorate, ...blocks, attempts]
    .join("\n")
    .replace(PORT, (port) => String(ports.get(port)));

  // In a group of its own, which the members share.
  const shell = spawn("sh", ["-ec", script], { cwd: tempFolder(), detached: true });
  onTestFinished(() => void process.kill(-shell.pid!, "SIGKILL"));
  const output = { stdout: "", stderr: "" };
  shell.stdout.on("data", (chunk) => (output.stdout += chunk));
  shell.stderr.on("data", (chunk) => (output.stderr += chunk));
  const [code] = await once(shell, "close");

  expect(code, output.stderr).toBe(0);
  expect(
    output.stdout.slice(output.stdout.indexOf("Authentication Enabled")).trim().split("\n"),
  ).toEqual(
    [
      ["Authentication Enabled"],
      ["OK", "/app/greeting", "hello", "refused"],
      ["- without a certificate", "refused"],
      ["- as a peer", "refused"],
      ["- as a name that is no user", "refused"],
      ["- app as an admin", "refused"],
      ["- with root's token", "User ann created", "Role root is granted to user ann"],
      ["ann", "app", "root"],
    ].flat(),
  );
  expect(output.stderr.match(/^Error: etcdserver: permission denied/gm)).toHaveLength(3);
});
