// The three kinds of figure: a rate, a duration and a latency.
import { setTimeout as sleep } from "node:timers/promises";
import type { Site } from "./site.ts";

export interface Sample {
  /** More is better if it ends in "/s". Otherwise less is. */
  readonly unit: string;
  readonly value: number;
  /** For each operation. */
  readonly cpuMicros?: number;
}

export type Workload = (site: Site) => Promise<Sample>;

/** Workloads that share a cluster. They run in order, and none needs an earlier one. */
export interface Suite {
  setUp(site: Site): Promise<void>;
  readonly workloads: Readonly<Record<string, Workload>>;
}

/** A fresh Node process needs the longer time to compile the paths that all requests share. */
const WARM_UP_MS = { first: 3000, later: 800 };
const TIMED_MS = 1500;
const SETTLING = { ms: 100, tries: 20 };
const PROBE_INTERVAL_MS = 5;

export const times = <T>(count: number, make: (position: number) => T): T[] =>
  Array.from({ length: count }, (_, position) => make(position));

/** Each client repeats `step`, which counts as `weight` of the unit. Turns never repeat. */
export async function rate(
  site: Site,
  clients: number,
  step: (client: number, turn: number) => Promise<unknown>,
  { unit = "ops/s", weight = 1 } = {},
): Promise<Sample> {
  let turn = 0;
  const runFor = async (lengthMs: number): Promise<void> => {
    const endMs = performance.now() + lengthMs;
    const loop = async (client: number): Promise<void> => {
      while (performance.now() < endMs) await step(client, turn++);
    };
    await Promise.all(times(clients, loop));
  };
  await runFor(takeWarmUpMs(site));
  const warmTurns = turn;
  const { value: ms, cpuMicros } = await duration(site, () => runFor(TIMED_MS));
  const done = (turn - warmTurns) * weight;
  return { unit, value: (1000 * done) / ms, cpuMicros: cpuMicros! / done };
}

function takeWarmUpMs(site: Site): number {
  const lengthMs = site.isWarm ? WARM_UP_MS.later : WARM_UP_MS.first;
  site.isWarm = true;
  return lengthMs;
}

/** The 99th percentile of `probe` while `job` runs. */
export async function latency(
  site: Site,
  job: () => Promise<unknown>,
  probe: () => Promise<unknown>,
): Promise<Sample> {
  for (const endMs = performance.now() + takeWarmUpMs(site); performance.now() < endMs;)
    await probe();
  return p99(await latenciesDuring(job, probe));
}

/** Waits until the servers use under a tenth of a core, so that earlier work is not timed. */
export async function settled(site: Site): Promise<void> {
  for (let tries = 0; tries < SETTLING.tries; tries++) {
    const { value: ms, cpuMicros } = await duration(site, () => sleep(SETTLING.ms));
    if (cpuMicros! < 100 * ms) return;
  }
}

export async function duration(site: Site, job: () => Promise<unknown>): Promise<Sample> {
  const cpuBefore = site.cpuMicros();
  const value = await elapsedMs(job);
  return { unit: "ms", value, cpuMicros: site.cpuMicros() - cpuBefore };
}

export async function elapsedMs(job: () => Promise<unknown>): Promise<number> {
  const startMs = performance.now();
  await job();
  return performance.now() - startMs;
}

/** In order of size. Probes start on a timer, so a stall counts for each one that it holds up. */
export async function latenciesDuring(
  job: () => Promise<unknown>,
  probe: (turn: number) => Promise<unknown>,
): Promise<number[]> {
  const probes: Promise<number>[] = [];
  const launch = (): void => {
    const latency = elapsedMs(() => probe(probes.length));
    // Its failure is thrown below, once the job is over.
    latency.catch(() => {});
    probes.push(latency);
  };
  launch();
  const timer = setInterval(launch, PROBE_INTERVAL_MS);
  await job().finally(() => clearInterval(timer));
  return (await Promise.all(probes)).sort((a, b) => a - b);
}

export const p99 = (sortedMs: readonly number[]): Sample => ({
  unit: "p99-ms",
  value: sortedMs[Math.floor(0.99 * sortedMs.length)]!,
});

/** Keeps `job` going for as long as a rate is timed. */
export const repeatedly = (job: () => Promise<unknown>) => async (): Promise<void> => {
  for (const endMs = performance.now() + TIMED_MS; performance.now() < endMs;) await job();
};

/** Does `step` once for each turn below `count`. */
export async function inParallel(
  clients: number,
  count: number,
  step: (client: number, turn: number) => Promise<unknown>,
): Promise<void> {
  let turn = 0;
  const loop = async (client: number): Promise<void> => {
    while (turn < count) await step(client, turn++);
  };
  await Promise.all(times(clients, loop));
}

export async function within<T>(limitMs: number, job: Promise<T>): Promise<T> {
  const timeout = sleep(limitMs, undefined, { ref: false });
  return Promise.race([job, timeout.then(() => Promise.reject(new Error("it timed out")))]);
}
