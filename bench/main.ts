/**
 * Times quorate and etcd in turn, each as a fresh cluster of three with default settings.
 *
 * suites/ lists the workloads. measure.ts times them on a `Site`, through the cheap client of
 * line.ts, and report.ts shows the results.
 */
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { readOptions, refuse } from "../test/support/options.ts";
import { requireProgram } from "../test/support/programs.ts";
import { type Sample, type Suite, within } from "./measure.ts";
import { type Row, TABLE_HEAD, drawChart, readRatios, rowOf, tableLine } from "./report.ts";
import { type Side, Site } from "./site.ts";
import { client } from "./suites/client.ts";
import { gateway } from "./suites/gateway.ts";
import { kv } from "./suites/kv.ts";
import { leases } from "./suites/leases.ts";
import { operations } from "./suites/operations.ts";
import { proxy } from "./suites/proxy.ts";
import { ranges } from "./suites/ranges.ts";
import { secure } from "./suites/secure.ts";
import { versions } from "./suites/versions.ts";
import { watch } from "./suites/watch.ts";

const SUITES = { kv, ranges, versions, watch, leases, secure, gateway, client, proxy, operations };
const USAGE = `npm run bench -- [options]
  --only a,b/c  these suites or workloads; "none" only draws the chart
  --scale F     multiply the numbers of keys, versions and watchers
  --rounds N    repeat, and show each workload's round with the median ratio
  --out PATH    write PATH.md and PATH.svg (default: bench-results)
  --with a,b    also draw the rows of the tables in these files
suites: ${Object.keys(SUITES).join(", ")}`;

const options = readOptions(USAGE, {
  only: "",
  scale: 1,
  rounds: 1,
  out: "bench-results",
  with: "",
});
const listOf = (text: string): string[] => text.split(",").filter((item) => item !== "");
const only = listOf(options.only);
const patienceMs = 120_000 * Math.max(1, options.scale);

const plan = Object.entries(SUITES).map(([prefix, suite]) => {
  const isChosen = (name: string): boolean =>
    only.length === 0 || only.includes(prefix) || only.includes(`${prefix}/${name}`);
  return { prefix, suite, names: Object.keys(suite.workloads).filter(isChosen) };
});
const known = plan.flatMap(({ prefix, names }) => [
  prefix,
  ...names.map((it) => `${prefix}/${it}`),
]);
const unknown = only.find((name) => name !== "none" && !known.includes(name));
if (unknown) refuse(USAGE, `no suite or workload is named ${unknown}`);

const borrowed = listOf(options.with).flatMap((file) => {
  const ratios = existsSync(file) ? readRatios(readFileSync(file, "utf8")) : [];
  return ratios.length > 0 ? ratios : refuse(USAGE, `found no table of ratios in ${file}`);
});

const rows: Row[] = [];
if (options.only !== "none") {
  requireProgram("etcd", "apt-get install etcd-server");
  requireProgram("etcdctl", "apt-get install etcd-client");
  console.log(TABLE_HEAD);
  for (const { prefix, suite, names } of plan) {
    if (names.length > 0) rows.push(...(await compare(prefix, suite, names)));
  }
  writeFileSync(`${options.out}.md`, [TABLE_HEAD, ...rows.map(tableLine), ""].join("\n"));
  const behind = rows.filter(({ ratio }) => ratio < 1).sort((a, b) => a.ratio - b.ratio);
  console.log(`\netcd wins: ${behind.map(({ name }) => name).join(", ") || "nothing"}`);
  console.log(`wrote ${options.out}.md`);
}
writeFileSync(`${options.out}.svg`, drawChart([...borrowed, ...rows]));
console.log(`wrote ${options.out}.svg`);
// A workload that failed may have left calls waiting.
process.exit();

async function compare(prefix: string, suite: Suite, names: string[]): Promise<Row[]> {
  const rounds: Row[] = [];
  for (let round = 0; round < options.rounds; round++) {
    const sides: Side[] = round % 2 === 0 ? ["quorate", "etcd"] : ["etcd", "quorate"];
    const samples = { quorate: new Map<string, Sample>(), etcd: new Map<string, Sample>() };
    for (const side of sides) samples[side] = await runSuite(side, prefix, suite, names);
    for (const [name, ours] of samples.quorate) {
      const theirs = samples.etcd.get(name);
      if (theirs) rounds.push(rowOf(name, ours, theirs));
    }
  }
  const medians = [...new Set(rounds.map(({ name }) => name))].map((name) => {
    const sorted = rounds.filter((row) => row.name === name).sort((a, b) => a.ratio - b.ratio);
    return sorted[(sorted.length - 1) >> 1]!;
  });
  for (const row of medians) console.log(tableLine(row));
  return medians;
}

/** A failure ends the suite, since its leftovers would spoil the later figures. */
async function runSuite(
  side: Side,
  prefix: string,
  suite: Suite,
  names: string[],
): Promise<Map<string, Sample>> {
  const samples = new Map<string, Sample>();
  await using site = new Site(side, options.scale);
  let current = `setting up ${prefix}`;
  try {
    await within(patienceMs, suite.setUp(site));
    for (const name of names) {
      current = `${prefix}/${name}`;
      samples.set(current, await within(patienceMs, suite.workloads[name]!(site)));
    }
  } catch (error) {
    console.error(`${current} failed on ${side}, and the rest of its suite did not run:`, error);
    process.exitCode = 1;
  }
  return samples;
}
