import { readFileSync } from "node:fs";
import { credentials } from "@grpc/grpc-js";
import { describe, expect, test } from "vitest";
import { reservePort } from "../../cluster/ports.ts";
import { createAuthority } from "../support/certificates.ts";
import { QUORATE, sharedCluster, startCluster, tempFolder } from "../support/cluster.ts";
import { Daemon } from "../support/daemon.ts";
import { runQuorate } from "../support/programs.ts";
import { PATIENT, status, statusScenarios } from "./status-scenarios.ts";

describe("on quorate", () => statusScenarios(sharedCluster()));

test("--watch follows the cluster past the loss of the one endpoint that it was given", async () => {
  const cluster = await startCluster();
  const [first, second] = cluster.members;
  const flags = [`--endpoints=${first.clientUrl}`, "--watch", "--interval=100ms", "-w=json"];
  // A read that meets the loss of the majority lasts until its timeout. A later round mends any other.
  const watch = new Daemon([...QUORATE, "status", ...flags, "--command-timeout=2s"]);
  const latest = () => JSON.parse(watch.lines.at(-1) ?? "{}");
  await expect.poll(latest).toMatchObject({ healthy: true });
  await first.kill();
  await expect.poll(() => latest().problems).toEqual([expect.stringMatching(/^m1 did not answer/)]);
  await second.kill();
  await expect
    .poll(() => latest().problems)
    .toEqual([
      "only 1 of 3 voters answered, and writes need 2",
      expect.stringMatching(/^m1 did not answer/),
      expect.stringMatching(/^m2 did not answer/),
      expect.stringMatching(/^m3 has no leader/),
    ]);
  await Promise.all([first.restart(), second.restart()]);
  await expect.poll(latest).toMatchObject({ healthy: true });
});

test("names stay text, and a stranger and a member that never started are pointed out", async () => {
  const name = "a\x1b[2J\u009b\u202eb";
  const [cluster, other] = await Promise.all([
    startCluster({
      size: 1,
      flags: ({ peerUrl }) => [`--name=${name}`, `--initial-cluster=${name}=${peerUrl}`],
    }),
    startCluster({ size: 1 }),
  ]);
  const peerURLs = [`http://127.0.0.1:${await reservePort()}`];
  await cluster.rpc().call("MemberAdd", { peerURLs, isLearner: true });
  const endpoints = [...cluster.endpoints, ...other.endpoints];
  const table = await status(endpoints);
  expect(table.stdout).toContain("a\\u001b[2J\\u009b\\u202eb ");
  expect(table.stdout).toMatch(/unstarted[^]*was added, but has not started/);
  expect(table.stdout).toContain(`${other.endpoints[0]} belongs to another cluster`);
  const json = await status(endpoints, "-w=json");
  expect(JSON.parse(json.stdout).members.at(-1).name).toBe(name);
  expect(table.stdout + json.stdout).toMatch(/^[\n -~]*$/);
});

test("status takes etcdctl's variables for TLS and the user, and says which is missing", async () => {
  const authority = await createAuthority(tempFolder());
  const { certFile, keyFile } = await authority.issue("member");
  const cluster = await startCluster({
    size: 1,
    credentials: credentials.createSsl(
      ...[authority.caFile, keyFile, certFile].map((file) => readFileSync(file)),
    ),
    flags: [
      `--cert-file=${certFile}`,
      `--key-file=${keyFile}`,
      `--trusted-ca-file=${authority.caFile}`,
    ],
  });
  const [member] = cluster.members;
  await cluster.rpc().call("UserAdd", { name: "root", password: "a:b" });
  await cluster.rpc().call("UserGrantRole", { user: "root", role: "root" });
  await cluster.rpc().call("AuthEnable", {});
  const env = {
    ETCDCTL_API: "3",
    ETCDCTL_ENDPOINTS: member.address,
    ETCDCTL_CACERT: authority.caFile,
    ETCDCTL_CERT: certFile,
    ETCDCTL_KEY: keyFile,
  };
  const ask = (more = {}) => runQuorate(["status", ...PATIENT], { env: { ...env, ...more } });
  expect(await ask({ ETCDCTL_USER: "root:a:b" })).toMatchObject({ code: 0, stderr: "" });
  expect((await ask()).stdout).toContain("set --user");
  expect((await ask({ ETCDCTL_USER: "root:b" })).stdout).toContain("check --user");
  expect((await ask({ ETCDCTL_CERT: "", ETCDCTL_KEY: "" })).stdout).toContain("set --cert");
  expect((await ask({ ETCDCTL_CACERT: "" })).stdout).toContain("set --cacert");
  expect((await status([member.address])).stdout).toContain("use https:// and --cacert");
  await expect
    .poll(() => member.log)
    .toContain("plain text to a TLS port; give it an https:// URL");
});

test("an endpoint that is frozen, or serves no TLS, gets one line that names it once", async () => {
  const [member] = (await startCluster({ size: 1 })).members;
  const problemsOf = async (url, ...flags) =>
    JSON.parse((await status([url], "-w=json", ...flags)).stdout).problems;
  expect(await problemsOf(`https://${member.address}`)).toEqual([
    `https://${member.address}: that port does not serve TLS; use http://, with no TLS flags`,
  ]);
  member.signal("SIGSTOP");
  expect(await problemsOf(member.clientUrl, "--dial-timeout=200ms")).toEqual([
    expect.stringMatching(`^${member.clientUrl}: it was silent for 200 ms; it is frozen`),
  ]);
});

test.each([
  ["--endpoints=127.0.0.1", /"127.0.0.1" has no port/],
  ["--endpoints=ftp://a", /--endpoints: .* is not like/],
  ["--user=root", /--user needs a password/],
  ["--cacert=/nowhere/ca.crt", /nowhere\/ca.crt/],
  ["--interval=0", /--interval: "0" is not/],
])("%s gets one line", async (flag, line) => {
  const { code, stderr } = await status([`127.0.0.1:${await reservePort()}`], flag);
  expect([code, ...stderr.split("\n")]).toEqual([1, expect.stringMatching(line), ""]);
});
