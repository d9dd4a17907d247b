import { readFileSync, writeFileSync } from "node:fs";
import { hostname } from "node:os";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { OperatorError } from "../../src/base/operator-error.ts";
import { serverConfig } from "../../src/cli/config.ts";
import { duration } from "../../src/cli/formats.ts";
import { checkBootstrap } from "../../src/cli/place.ts";
import { gatherSettings } from "../../src/cli/server-settings.ts";
import { tempFolder } from "../support/cluster.ts";

const SAMPLE = join(import.meta.dirname, "sample.yml");

async function read(line: string, env: NodeJS.ProcessEnv = {}) {
  const { settings, notices } = await gatherSettings(line.split(" ").filter(Boolean), env);
  return { ...serverConfig(settings), notices };
}

function readFile(content: string) {
  const file = join(tempFolder(), "etcd.yml");
  writeFileSync(file, content);
  return read(`--config-file ${file}`);
}

async function expectOneLine(attempt: Promise<unknown>, part: string) {
  const error = await attempt.catch((thrown: unknown) => thrown);
  expect(error).toBeInstanceOf(OperatorError);
  expect((error as Error).message.split("\n")).toEqual([expect.stringContaining(part)]);
}

describe("flags", () => {
  test("have etcd's defaults", async () => {
    expect(await read("")).toMatchObject({
      name: "default",
      dataDir: "default.etcd",
      advertiseClientUrls: ["http://localhost:2379"],
      initialCluster: [{ name: "default", peerUrls: ["http://localhost:2380"] }],
      initialClusterToken: "etcd-cluster",
      heartbeatMs: 100,
      electionMs: 1000,
      maxRequestBytes: 1_572_864,
      maxTxnOps: 128,
      watchProgressIntervalMs: 600_000,
      notices: [],
    });
  });

  test.each([
    ["-name a", { name: "a", dataDir: "a.etcd" }],
    ["--name=a --name b", { name: "b" }],
    ["--force-new-cluster --name a", { forceNewCluster: true, name: "a" }],
    ["--force-new-cluster=1", { forceNewCluster: true }],
    ["--enable-grpc-gateway=FALSE", { gateway: false }],
    ["--max-txn-ops 0x100", { maxTxnOps: 256 }],
    ["--experimental-watch-progress-notify-interval=5s", { watchProgressIntervalMs: 5000 }],
    ["--watch-progress-notify-interval=0", { watchProgressIntervalMs: 600_000 }],
    ["--watch-progress-notify-interval=8760h", { watchProgressIntervalMs: 2 ** 30 }],
    ["--grpc-keepalive-timeout=8760h", { clientKeepalive: { timeoutMs: 2 ** 30 } }],
    ["--enable-v2=false --proxy=off --wal-dir=", { notices: [] }],
    ["--advertise-client-urls http://a:80/", { advertiseClientUrls: ["http://a:80"] }],
    ["--listen-peer-urls http://0.0.0.0:1", { advertisePeerUrls: [`http://${hostname()}:1`] }],
    [
      "--name a --initial-cluster a=http://y:1,b=http://z:1,a=http://x:1,",
      { advertisePeerUrls: ["http://x:1", "http://y:1"] },
    ],
  ])("%s is read", async (line, expected) => {
    expect(await read(line)).toMatchObject(expected);
  });

  test.each([
    ["--nmae a", 'unknown flag "--nmae"'],
    ["--constructor a", 'unknown flag "--constructor"'],
    ["-v", 'unknown flag "-v"'],
    ["--data-dir=~/data", "write out the home folder"],
    ["--name", "--name needs a value"],
    ["--name --client-cert-auth", "--name needs a value"],
    ["--client-cert-auth false", "write --client-cert-auth=false"],
    ["--client-cert-auth=yes", '--client-cert-auth: "yes" is not true or false'],
    ["--name a b", 'unexpected argument "b"'],
    ["--max-txn-ops 0100", "--max-txn-ops"],
    ["--snapshot-count many", "--snapshot-count"],
    ["--election-timeout 400", "at least 5 times --heartbeat-interval"],
    ["--listen-client-urls localhost:2379", "http://host:port"],
    ["--listen-peer-urls=", "--listen-peer-urls is empty"],
    ["--feature-gates Unheard=true", "--feature-gates"],
    ["--cors app.example", "https://host"],
    ["--host-whitelist localhost:2379", "no scheme or port"],
    ["--wal-dir /fast", "--wal-dir is not supported"],
    ["--discovery-srv example.com", "--initial-cluster instead"],
  ])("%s is refused", (line, part) => expectOneLine(read(line), part));

  test("one that tunes a missing part gets one log line", async () => {
    const { notices } = await read("--snapshot-count=9 --feature-gates=InitialCorruptCheck=true");
    expect(notices.map(({ setting }) => setting)).toEqual(["--snapshot-count", "--feature-gates"]);
  });

  test("durations are Go's", () => {
    const valid = ["0", "1h30m", "1.5s", ".5s", "100ms", "2000us"];
    expect(valid.map(duration.parse)).toEqual([0, 5_400_000, 1500, 500, 100, 2]);
    for (const text of ["", "5", "1d", "1h junk 2m", "s", "-1s"]) {
      expect(duration.parse(text), text).toBeUndefined();
    }
  });
});

describe("variables", () => {
  test("are read, but an empty one is unset and an unknown one is only reported", async () => {
    const env = { ETCD_NAME: "a\r", ETCD_DATA_DIR: "", ETCD_PORT: "tcp://x", ETCDCTL_API: "3" };
    expect(await read("", env)).toMatchObject({
      dataDir: "a.etcd",
      notices: [{ level: "warn", setting: "ETCD_PORT" }],
    });
  });

  test("lose to flags, with a warning", async () => {
    expect(await read("--name b", { ETCD_NAME: "a" })).toMatchObject({
      name: "b",
      notices: [{ level: "warn", setting: "ETCD_NAME" }],
    });
  });

  test("are named when wrong", () =>
    expectOneLine(read("", { ETCD_MAX_TXN_OPS: "1\n2" }), 'ETCD_MAX_TXN_OPS: "1\\n2"'));
});

describe("a configuration file", () => {
  const expected = {
    name: "007",
    heartbeatMs: 50,
    advertiseClientUrls: ["https://10.0.0.1:2379", "https://127.0.0.1:2379"],
    gateway: false,
    watchProgressIntervalMs: 5000,
    logOutputs: ["stdout"],
    clientTls: { certFile: "server.crt", clientCertAuth: true },
    peerTls: {
      certFile: "peer.crt",
      clientCertAuth: true,
      allowedCommonNames: ["first", "second"],
    },
  };

  test("replaces flags and variables", async () => {
    const config = await read("--max-txn-ops 5", { ETCD_CONFIG_FILE: SAMPLE, ETCD_NAME: "a" });
    expect(config).toMatchObject({ ...expected, maxTxnOps: 128 });
    const warned = config.notices.filter(({ level }) => level === "warn");
    expect(warned.map(({ setting }) => setting)).toEqual(["ETCD_NAME", "--max-txn-ops"]);
  });

  test.each(["\r\n", "\r"])("may have a byte order mark and end its lines in %j", async (end) => {
    const content = `\ufeff${readFileSync(SAMPLE, "utf8").replaceAll("\n", end)}`;
    expect(await readFile(content)).toMatchObject(expected);
  });

  test("may have no-break spaces before its values, and keeps those within them", async () => {
    const content = readFileSync(SAMPLE, "utf8").replaceAll(" ", "\u00a0");
    expect(await readFile(content)).toMatchObject(expected);
    expect((await readFile("name: a\u00a0b")).name).toBe("a\u00a0b");
  });

  test.each([
    ["nmae: a", 'unknown key "nmae"'],
    ["peer-transport-security:\n  cert: a", 'unknown key "peer-transport-security.cert"'],
    ["name: a\nname: b", "line 2"],
    ["name:\n  first: a", "not nested keys"],
    ["name: a\n---\n", "line 2 starts a second document"],
    ["ETCD_NAME=a", '"key: value"'],
    ["election-timeout: 1s", "election-timeout in "],
  ])("with %j is refused", (content, part) => expectOneLine(readFile(content), part));
});

test.each([
  ["--client-cert-auth=false", { ETCD_CLIENT_CERT_AUTH: "true" }, "ETCD_CLIENT_CERT_AUTH"],
  [`--config-file ${SAMPLE} --trusted-ca-file ca.crt`, {}, "--trusted-ca-file"],
])("a setting that guards access is never overridden (%#)", (line, env, source) =>
  expectOneLine(read(line, env), `${source} would be overridden`),
);

test.each([
  ["--name c --initial-cluster a=http://a:1,b=http://b:1", 'set --name to one of "a", "b"'],
  ["--initial-cluster default=http://a:1 --initial-advertise-peer-urls http://a:2", "the same"],
  ["--initial-cluster default=http://a:1,b=http://a:1", "http://a:1 twice"],
  ["--initial-cluster-state existing", "names no other member"],
])("%s is refused on first boot only", async (line, part) => {
  const config = await read(line);
  expect(() => checkBootstrap(config, config.initialClusterState)).toThrow(part);
});
