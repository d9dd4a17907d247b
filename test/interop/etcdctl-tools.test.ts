// etcdctl's options and lesser commands.
import { spawn } from "node:child_process";
import { expect, onTestFinished, test } from "vitest";
import { AlarmAction, AlarmType } from "../../src/wire/messages.ts";
import { sharedCluster, startCluster } from "../support/cluster.ts";
import { Daemon } from "../support/daemon.ts";
import { etcdctl, run } from "../support/programs.ts";

const cluster = sharedCluster();
const argv = (line: string) => [
  "etcdctl",
  `--endpoints=${cluster.endpoints.join()}`,
  ...line.split(" "),
];
const ctl = (line: string, input?: string) =>
  etcdctl(cluster.endpoints, line.split(" "), { input });
const words = async (line: string) => (await ctl(line)).trim().split(/\s+/).join(" ");

test("the options of get, put and del", async () => {
  for (const pair of ["z/b 1", "z/a 3", "z/c 2", "z/b 4"]) await ctl(`put ${pair}`);
  const printed = {
    "get z/a z/c": "z/a 3 z/b 4",
    "get --from-key z/b": "z/b 4 z/c 2",
    "get --prefix z/ --limit=1 --consistency=l": "z/a 3",
    "get --prefix z/ --keys-only --order=DESCEND": "z/c z/b z/a",
    "get --prefix z/ --print-value-only --sort-by=VALUE": "2 3 4",
    "get --prefix z/ --keys-only --sort-by=CREATE": "z/b z/a z/c",
    "get --prefix z/ --keys-only --sort-by=MODIFY": "z/a z/c z/b",
    "get --prefix z/ --keys-only --sort-by=VERSION --order=DESCEND --limit=1": "z/b",
    "get z/a --consistency=s --hex": String.raw`\x7a\x2f\x61 \x33`,
    "put z/a 5 --prev-kv": "OK z/a 3",
    "put z/a --ignore-value --prev-kv": "OK z/a 5",
    "put z/a 6 --ignore-lease": "OK",
    "del z/a z/b --prev-kv": "1 z/a 6",
    "del --from-key z/c": "1",
    "del --prefix z/ --prev-kv": "1 z/b 4",
  };
  await cluster.expectAgreement();
  for (const [line, output] of Object.entries(printed))
    expect(await words(line), line).toBe(output);
});

test("watch -i takes watches and progress requests, and watch runs a command", async () => {
  const first = await cluster.rpc().put("seen", "1");
  const last = await cluster.rpc().put("seen", "2");
  const [program, ...args] = argv("watch -i");
  const child = spawn(program, args);
  onTestFinished(() => void child.kill());
  let output = "";
  child.stdout.on("data", (chunk) => (output += chunk));
  child.stdin.write(`watch seen --rev=${first} --prev-kv\n`);
  await expect.poll(() => output).toBe("PUT\nseen\n1\nPUT\nseen\n1\nseen\n2\n");
  child.stdin.write("progress\n");
  await expect.poll(() => output).toContain(`progress notify: ${last}\n`);

  const runner = new Daemon(argv(`watch seen --rev=${last} -- printenv ETCD_WATCH_REVISION`));
  await expect.poll(() => runner.lines).toEqual(["PUT", "seen", "2", `${last}`]);
});

test("alarm list and disarm", async () => {
  const memberID = await cluster.idOf(cluster.members[0]);
  const alarm = { action: AlarmAction.ACTIVATE, memberID, alarm: AlarmType.NOSPACE };
  await cluster.rpc().call("Alarm", alarm);
  const line = `memberID:${memberID} alarm:NOSPACE`;
  expect(await words("alarm list")).toBe(line);
  await expect(ctl("put key value")).rejects.toThrow("database space exceeded");
  expect(await words("alarm disarm")).toBe(line);
  expect(await words("put key value")).toBe("OK");
});

test("endpoint hashkv at a revision, compaction --physical, defrag --cluster and version", async () => {
  const revision = await cluster.rpc().put("hashed");
  await cluster.expectAgreement();
  const hashes = async () =>
    (await ctl(`endpoint hashkv --cluster --rev=${revision}`)).match(/, \d+/g);
  const before = await hashes();
  await cluster.rpc().put("hashed");
  expect(await hashes()).toEqual(Array(3).fill(before![0]));
  expect(await words(`compaction --physical ${revision}`)).toBe(`compacted revision ${revision}`);
  expect((await ctl("defrag --cluster")).match(/^Finished/gm)).toHaveLength(3);
  expect(await ctl("version")).toContain("API version: 3");
});

test("make-mirror copies what is there, and then follows", async () => {
  const mirror = await startCluster({ size: 1 });
  await cluster.rpc().put("from/old", "1");
  new Daemon(argv(`make-mirror --prefix=from/ --dest-prefix=to/ ${mirror.endpoints[0]}`));
  await expect.poll(() => mirror.rpc().get("to/old")).toBe("1");
  await ctl("del from/old");
  await cluster.rpc().put("from/new", "2");
  await expect.poll(() => mirror.rpc().get("to/new")).toBe("2");
  expect(await mirror.rpc().get("to/old")).toBeUndefined();
});

test("check datascale writes its keys, reads /metrics and cleans up", async () => {
  const output = await etcdctl([cluster.endpoints[0]], ["check", "datascale", "--auto-compact"]);
  expect(output).toMatch(/PASS: Approximate system memory used/);
  expect(await ctl("get --prefix /etcdctl-check-datascale/")).toBe("");
});

// Its verdict on speed depends on the machine, so only its errors count here.
test("check perf runs its minute with no failed request", async () => {
  const { stdout } = await run(argv("check perf --load=s"));
  expect(stdout).toMatch(/Throughput (is|too low:) [1-9]\d* writes\/s/);
  expect(stdout).not.toContain("too many errors");
  expect(await ctl("get --prefix /etcdctl-check-perf/")).toBe("");
});
