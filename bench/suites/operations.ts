// Backups and starts, with 100,000 keys.
import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { LocalCluster, QUORATE } from "../../cluster/local-cluster.ts";
import type { MemberProcess } from "../../cluster/member-process.ts";
import { backUp, countOf } from "../data.ts";
import { Line } from "../line.ts";
import { type Sample, type Suite, duration, settled } from "../measure.ts";
import { PROGRAMS, type Site } from "../site.ts";
import { PREFIX, fillLarge, keysOf } from "./ranges.ts";

/** etcd's wait for its first election is drawn at random, so a single run says little. */
const RUNS = 5;
const RESTORERS = { quorate: QUORATE, etcd: ["etcdctl"] };

export const operations: Suite = {
  setUp: (site) => site.start().then(() => fillLarge(site)),
  workloads: {
    /** Once from each member, because one that takes a backup has seldom just taken another. */
    backup: (site) =>
      meanOf(async (run) => {
        await settled(site);
        const save = async (): Promise<void> =>
          assert.ok((await backUp(site.line(run))) > 256 * keysOf(site));
        return duration(site, save);
      }, site.lines.length),
    async restore(site) {
      const [file, blobs] = [join(site.folder, "backup.db"), [] as Buffer[]];
      await backUp(site.line(), (blob) => blobs.push(blob));
      writeFileSync(file, Buffer.concat(blobs));
      return meanOf((run) => restore(site, file, run));
    },
    "start-alone": (site) => meanOf((run) => firstStart(site, 1, run)),
    "start-three": (site) => meanOf((run) => firstStart(site, 3, run)),
    "restart-all": (site) =>
      meanOf(async () => {
        await site.cluster.kill();
        return duration(site, () => serve(site.cluster.members, keysOf(site)));
      }),
  },
};

async function meanOf(measure: (run: number) => Promise<Sample>, runs = RUNS): Promise<Sample> {
  let [value, cpuMicros] = [0, 0];
  for (let run = 0; run < runs; run++) {
    const sample = await measure(run);
    value += sample.value / runs;
    cpuMicros += sample.cpuMicros! / runs;
  }
  return { unit: "ms", value, cpuMicros };
}

/** Up to the first read, since each side leaves a different share of the work to its start. */
async function restore(site: Site, file: string, run: number): Promise<Sample> {
  const { members, initialCluster } = await planAnother(site, `restored-${run}`, 1);
  const { name, dataDir, peerUrl } = members[0]!;
  const [program, ...args] = [...RESTORERS[site.side], "snapshot", "restore", file];
  args.push(`--name=${name}`, `--data-dir=${dataDir}`, `--initial-cluster=${initialCluster}`);
  args.push(`--initial-advertise-peer-urls=${peerUrl}`);
  return duration(site, async () => {
    await promisify(execFile)(program!, args);
    await serve(members, keysOf(site));
    await members[0]!.kill();
  });
}

async function planAnother(site: Site, name: string, size: number): Promise<LocalCluster> {
  const folder = join(site.folder, name);
  const cluster = new LocalCluster({ folder, size, command: PROGRAMS[site.side] });
  site.atEnd(() => cluster.kill());
  await cluster.plan();
  return cluster;
}

async function firstStart(site: Site, size: number, run: number): Promise<Sample> {
  const cluster = await planAnother(site, `fresh-${size}-${run}`, size);
  // Ending them is what adds their CPU time to the site's.
  return duration(site, () => serve(cluster.members, 0).then(() => cluster.kill()));
}

/** Starts the members, and reads from each. */
async function serve(members: readonly MemberProcess[], keys: number): Promise<void> {
  const start = async (member: MemberProcess): Promise<void> => {
    await member.restart();
    const line = new Line(member.clientUrl);
    assert.equal(await countOf(line, PREFIX).finally(() => line.close()), keys);
  };
  await Promise.all(members.map(start));
}
