// The executable, as an operator meets it. No other test file may use etcd's default ports.
import {
  chmodSync,
  existsSync,
  mkdirSync,
  readFileSync,
  readdirSync,
  writeFileSync,
} from "node:fs";
import { join } from "node:path";
import { crc32 } from "node:zlib";
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { reservePort } from "../../cluster/ports.ts";
import {
  QUORATE,
  TestCluster,
  limitedQuorate,
  sharedCluster,
  startCluster,
  tempFolder,
} from "../support/cluster.ts";
import { Daemon } from "../support/daemon.ts";
import { run, runQuorate } from "../support/programs.ts";
import { Rpc } from "../support/rpc.ts";

// A member gives its peers some seconds to start, so this one waits while other tests run.
const halfStarted = new TestCluster({ size: 2, flags: ["--log-level=warn"] });
beforeAll(() => halfStarted.plan().then(() => halfStarted.members[0].start()));
afterAll(() => halfStarted.close());

/** It dials only once the member has said that the port is its own. */
async function serving(daemon: Daemon, url: string) {
  await expect.poll(() => daemon.output).toContain("serving clients");
  const rpc = new Rpc(url);
  onTestFinished(() => rpc.close());
  return rpc;
}

test("with no flags it serves on etcd's ports, logs JSON, and keeps its data", async () => {
  const cwd = tempFolder();
  const first = new Daemon(QUORATE, { cwd });
  await (await serving(first, "http://127.0.0.1:2379")).put("greeting", "hello");
  await first.stop("SIGTERM");
  expect(await first.exited).toBe(0);
  expect(existsSync(join(cwd, "default.etcd/wal"))).toBe(true);
  for (const line of first.lines) {
    expect(JSON.parse(line)).toMatchObject({ level: "info", ts: expect.any(String) });
  }

  const second = new Daemon(QUORATE, { cwd });
  expect(await (await serving(second, "http://127.0.0.1:2379")).get("greeting")).toBe("hello");
  await second.stop("SIGINT");
  expect(await second.exited).toBe(0);
});

test("a restart needs no bootstrap flags, and takes the variables of a systemd unit", async () => {
  const cluster = await startCluster({ size: 2 });
  const member = cluster.members[0]!;
  await member.stop();
  const env = {
    ETCD_NAME: member.name,
    ETCD_DATA_DIR: member.dataDir,
    ETCD_LISTEN_CLIENT_URLS: member.clientUrl,
    ETCD_LISTEN_PEER_URLS: member.listenPeerUrl,
  };
  const rpc = await serving(new Daemon(QUORATE, { env }), member.clientUrl);
  await rpc.put("greeting", "hello");
  expect(await cluster.rpc(cluster.members[1]).get("greeting")).toBe("hello");
});

describe("a first mistake gets one line", () => {
  const cluster = sharedCluster({ size: 1 });
  const freeUrl = async () => `http://127.0.0.1:${await reservePort()}`;

  // Root may read and write anywhere, unless it gives those rights up.
  const rights = "--bounding-set=-dac_override,-dac_read_search";
  const asUser = process.getuid?.() === 0 ? ["setpriv", rights] : [];

  async function expectRefusal(flags: string[], pattern: RegExp, command = QUORATE) {
    const { code, stderr } = await run([
      ...command,
      "--log-level=warn",
      `--data-dir=${tempFolder()}`,
      `--listen-client-urls=${await freeUrl()}`,
      `--listen-peer-urls=${await freeUrl()}`,
      ...flags,
    ]);
    expect(stderr.split("\n")).toEqual([expect.stringMatching(pattern), ""]);
    expect(code).toBe(1);
  }

  test.each(["client", "peer", "metrics"])("a %s port in use", (kind) => {
    const { clientUrl, address } = cluster.members[0]!;
    return expectRefusal([`--listen-${kind}-urls=${clientUrl}`], RegExp(`${address}.* in use`));
  });

  test("a data folder in use", () =>
    expectRefusal([`--data-dir=${cluster.members[0]!.dataDir}`], /in use by another process/));

  test("a read-only data folder", () => {
    const folder = join(tempFolder(), "data");
    mkdirSync(folder);
    chmodSync(folder, 0o500);
    return expectRefusal([`--data-dir=${folder}`], /make it writable/, [...asUser, ...QUORATE]);
  });

  test.each(["wal/000000000001.log", "state/LOCK"])("a read-only %s", async (file) => {
    const [member] = (await startCluster({ size: 1 })).members;
    await member.stop();
    chmodSync(join(member.dataDir, file), 0o400);
    const line = RegExp(`${file}.*make it writable`);
    await expectRefusal([`--data-dir=${member.dataDir}`], line, [...asUser, ...QUORATE]);
  });

  test("a table of the state that may not be read, which is not damage", async () => {
    const cluster = await startCluster({ size: 1 });
    const [member] = cluster.members;
    await cluster.rpc().put("greeting", "hello");
    await member.stop();
    await member.restart();
    await member.stop();
    const state = join(member.dataDir, "state");
    const table = readdirSync(state).find((name) => name.endsWith(".ldb"));
    chmodSync(join(state, table), 0);
    const line = RegExp(`cannot read .*${table}.*let this user read`);
    await expectRefusal([`--data-dir=${member.dataDir}`], line, [...asUser, ...QUORATE]);

    chmodSync(join(state, table), 0o600);
    await member.restart();
    expect(await cluster.rpc().get("greeting")).toBe("hello");
  });

  test("a certificate with no https URL", async () => {
    const flags = ["--log-level=warn", "--cert-file=server.crt"];
    const [member] = (await startCluster({ size: 1, flags })).members;
    expect(JSON.parse(member.log).msg).toContain("use https:// in --listen-client-urls");
  });

  test("a data folder where none can be made", () =>
    expectRefusal(["--data-dir=/proc/quorate/data"], /cannot write .* set another --data-dir/));

  test("a disk that is full from the start", () => {
    const limited = limitedQuorate("-f 100");
    return expectRefusal([], /cannot write to .*free some space/, limited);
  });

  test.each([".", "data"])(
    "a restore that was killed, and left its folder in %s",
    async (place) => {
      const root = tempFolder();
      mkdirSync(join(root, place, "data.restoring-abc"), { recursive: true });
      const line = /data\.restoring-abc .*restore again/;
      await expectRefusal([`--data-dir=${join(root, "data")}`], line);
      expect(readdirSync(root, { recursive: true })).toHaveLength(place === "." ? 1 : 2);
    },
  );

  test("a data folder from a newer release", async () => {
    const [member] = (await startCluster({ size: 1 })).members;
    await member.stop();
    const file = join(member.dataDir, "wal/manifest-a");
    const manifest = readFileSync(file);
    manifest.writeUInt32LE(99, 4);
    manifest.writeUInt32LE(crc32(manifest.subarray(4)));
    writeFileSync(file, manifest);
    await expectRefusal([`--data-dir=${member.dataDir}`], /version 99.* run the newer quorate/);
  });

  test("a peer that cannot be reached", async () => {
    const [lonely, absent] = halfStarted.members;
    const lines = () => lonely.log.split("\n").filter((line) => line !== "");
    await expect
      .poll(() => lines().map((line) => JSON.parse(line)))
      .toMatchObject([
        {
          url: absent.peerUrl,
          reason: expect.stringContaining("ECONNREFUSED"),
          msg: expect.stringContaining("start it, or check its peer URL"),
        },
      ]);
  });

  test("a name missing from --initial-cluster", async () =>
    expectRefusal([`--initial-cluster=a=${await freeUrl()}`], /no member named "default"/));

  test.each([
    ["clutser", '"clutser" is not a command; use grpc-proxy, cluster, status, or snapshot'],
    ["snapshot save", '"snapshot save" is not a command; use restore or status'],
    ["snapshot", '"snapshot" needs a command after it; use restore or status'],
    ["grpc-proxy --debug", '"grpc-proxy" needs a command after it; use start'],
  ])("the command %s", async (words, line) => {
    expect(await runQuorate(words.split(" "))).toMatchObject({
      code: 1,
      stderr: `quorate: ${line}, or see --help\n`,
    });
  });
});

test("--version and --help answer, with one dash too", async () => {
  expect((await runQuorate(["-version"])).stdout).toMatch(/^quorate Version: .*\netcd Version: 3/);
  const { stdout } = await runQuorate(["--help"]);
  expect(stdout).toMatch(/quorate cluster[^]*Member:[^]*--data-dir/);
  expect(stdout).not.toContain("--snapshot-count");
  const restore = await runQuorate(["snapshot", "restore", "-h"]);
  expect(restore.stdout).toMatch(/^quorate snapshot restore FILE[^]*--bump-revision/);
  expect((await runQuorate(["help", "status"])).stdout).toContain("-w, --write-out");
});
