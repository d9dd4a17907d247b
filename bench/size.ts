// Three members with 2 million keys and 4 GB go through their heaviest jobs under steady writes.
// No write may fail, no election may start, and no member may outgrow 1.5 GB.
import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import type { MemberProcess } from "../cluster/member-process.ts";
import { DEFAULT_SIZES } from "../src/member/environment.ts";
import { readOptions } from "../test/support/options.ts";
import { backUp, countOf, fill, inTurn, keyAt, pageThrough, putsOf } from "./data.ts";
import { revisionOf, under, write } from "./data.ts";
import { Line } from "./line.ts";
import { elapsedMs, latenciesDuring, p99 } from "./measure.ts";
import { Site } from "./site.ts";
import { memoryBytesOf } from "./usage.ts";

const { scale } = readOptions("npm run bench:size -- [--scale F]", { scale: 1 });
const PREFIX = "/keys/";
const KEYS = Math.ceil(2_000_000 * scale);
const DELETED = KEYS >> 1;
const VALUE_BYTES = 2000;
const MEMORY_LIMIT_BYTES = 1.5e9;
const QUOTA_BYTES = Math.ceil(16e9 * Math.max(1, scale));
const START_LIMIT_MS = 15 * 60_000;

await using site = new Site("quorate", scale);
await site.start({ flags: [`--quota-backend-bytes=${QUOTA_BYTES}`] });
const { cluster, leader } = site;
// A leader that restarts must hand over, so a follower does. Clients use the other two members.
const [stayer, goer] = (await cluster.roles()).followers as [MemberProcess, MemberProcess];
site.connect([leader, stayer]);

const JOBS: Record<string, () => Promise<unknown>> = {
  fill: () => fill(site, PREFIX, KEYS, { valueBytes: VALUE_BYTES }),
  async "restart a follower"() {
    assert.equal((await goer.stop()).code, 0);
    await startGoer();
  },
  async "send a snapshot"() {
    const installs = (): number => goer.log.split("installed a peer's state").length;
    const before = installs();
    await goer.kill();
    const missed = Math.ceil((2 * DEFAULT_SIZES.marginBytes) / VALUE_BYTES);
    await fill(site, "/missed/", missed, { valueBytes: VALUE_BYTES });
    // The leader gives up on a silent follower within a second, and cuts its log within another.
    await sleep(3000);
    await startGoer();
    assert.ok(installs() > before, "the follower caught up without a snapshot");
  },
  "save a backup": async () => assert.ok((await backUp(site.line())) > KEYS * VALUE_BYTES),
  async "page through all"() {
    assert.equal(await pageThrough(site.line(), PREFIX, await revisionOf(site.line())), KEYS);
  },
  async "delete half"() {
    const half = { ...under(PREFIX), rangeEnd: keyAt(PREFIX, DELETED) };
    assert.equal(Number((await site.line().call("DeleteRange", half)).deleted), DELETED);
  },
  async compact() {
    await site.line().call("Compact", { revision: await revisionOf(site.line()), physical: true });
    for (const member of cluster.members) assert.equal(await keysOn(member), KEYS - DELETED);
  },
};

console.log(`${KEYS} keys of ${VALUE_BYTES} bytes\n`);
console.log(
  "| job | seconds | put p99 ms | slowest put ms | peak MB | MB less files | elections |",
);
console.log("| --- | --: | --: | --: | --: | --: | --: |");
const puts = putsOf("/steady/", 1000);
let term = await highestTerm();
for (const [name, job] of Object.entries(JOBS)) {
  let ms = 0;
  const latencies = await latenciesDuring(
    async () => (ms = await elapsedMs(job)),
    (turn) => write(site.line(turn), inTurn(puts, turn)),
  );
  const elections = (await highestTerm()) - term;
  term += elections;
  const [peak, own] = [mostMemory("VmHWM"), mostMemory("RssAnon")];
  const figures = [p99(latencies).value, latencies.at(-1)!, peak / 1e6, own / 1e6, elections];
  console.log(`| ${[name, (ms / 1000).toFixed(1), ...figures.map(Math.round)].join(" | ")} |`);
  if (elections > 0 || peak >= MEMORY_LIMIT_BYTES) process.exitCode = 1;
}
console.log(process.exitCode ? "\nfailed: an election, or a member above 1.5 GB" : "\npassed");

/** Loading or fetching gigabytes may take longer than `ready` waits. */
async function startGoer(): Promise<void> {
  goer.start();
  for (const deadlineMs = performance.now() + START_LIMIT_MS; ;) {
    try {
      await goer.ready();
      break;
    } catch (error) {
      if (!goer.isRunning || performance.now() > deadlineMs) throw error;
    }
  }
  assert.equal(await keysOn(goer), KEYS);
}

function keysOn({ clientUrl }: MemberProcess): Promise<number> {
  const line = new Line(clientUrl);
  return countOf(line, PREFIX).finally(() => line.close());
}

async function highestTerm(): Promise<number> {
  const statuses = await Promise.all(site.lines.map((line) => line.call("Status", {})));
  return Math.max(...statuses.map(({ raftTerm }) => Number(raftTerm)));
}

function mostMemory(field: "VmHWM" | "RssAnon"): number {
  assert.equal(cluster.running.length, cluster.members.length, "a member has exited");
  return Math.max(...cluster.members.map(({ pid }) => memoryBytesOf(pid!, field)));
}
