/**
 * One simulated life of a cluster: real members, on a fake clock, network and disks.
 *
 * A seed picks the sizes, the clients' requests, the faults and every delay, so it replays exactly.
 * A run has a storm (storm.ts), then a calm in which the cluster must recover (liveness.ts).
 * checks.ts watches every step, and test/history/ judges what the clients saw.
 */
import { crc32 } from "node:zlib";
import { checkHistory } from "../history/check.ts";
import { type History, isUnknown } from "../history/history.ts";
import { Workload } from "../history/workload.ts";
import { Random } from "../support/random.ts";
import { Cluster, PATIENCE_MS } from "./cluster.ts";
import { checkComposure, isSettled, outliveLeases, settle, stateOf } from "./liveness.ts";
import { drawSettings } from "./settings.ts";
import { Storm } from "./storm.ts";

export interface Outcome {
  readonly steps: number;
  readonly faults: number;
  readonly digest: number;
  readonly marks: ReadonlyMap<string, number>;
  /** What went wrong, and how the members then stood. */
  readonly failure?: string;
}

export async function simulate(seed: number, trace?: (line: string) => void): Promise<Outcome> {
  const random = new Random(seed);
  const cluster = new Cluster(random, drawSettings(random));
  const storm = new Storm(cluster);
  // A few runs are long enough for requests to time out and for leases to see several epochs.
  const isLong = random.chance(0.03);
  const workload = new Workload(cluster.clients, random, {
    writers: random.between(1, 4),
    watchers: random.below(3),
    leaseHolders: random.below(3),
    lockers: random.pick([0, 0, 2, 3]),
    restMs: isLong ? 400 : random.pick([30, 80, 200]),
    timeoutMs: isLong ? 8000 : random.pick([100, 500, 2000]),
    ttlSeconds: isLong ? [1, 3, 11] : [1],
    patienceMs: PATIENCE_MS,
  });
  cluster.trace = trace;
  trace?.(JSON.stringify(cluster.settings));

  let failure: string | undefined;
  try {
    await cluster.run(async () => {
      workload.start();
      await storm.rage(isLong ? 20_000 : random.between(800, 3200));
      await recover(cluster, storm);
      await workload.finish();
      await settle(cluster);
      if (random.chance(0.3)) await outliveLeases(cluster);
      const isSound = cluster.members.every(({ home }) => !home.isTainted);
      if (random.chance(0.2) && isSound && cluster.voters.length >= 3)
        await checkComposure(cluster);
    });
    checkHistory(workload.history, cluster.settings);
  } catch (error) {
    failure = [(error as Error).stack, ...cluster.describe()].join("\n");
  }
  markHistory(cluster, workload.history);
  const { steps, digest } = cluster.scheduler;
  const all = crc32(JSON.stringify(workload.history.operations), digest >>> 0);
  return { steps, faults: storm.faults, digest: all, marks: cluster.marks, failure };
}

/** Members that have lost their logs are removed, and all others must come back by themselves. */
async function recover(cluster: Cluster, { operator }: Storm): Promise<void> {
  let errand: Promise<unknown> | undefined;
  const help = async () => {
    await operator.removeRetired();
    if (cluster.checks.mayDiverge) await operator.answerAlarm();
    errand = undefined;
  };
  await cluster.until("the cluster to recover", () => {
    if (errand) return false;
    const isSound = cluster.members.every(({ logFate }) => logFate === "sound");
    if (isSound && isSettled(cluster) && !stateOf(cluster.leader)?.alarms.list()[0]) return true;
    errand = help();
    return false;
  });
}

function markHistory(cluster: Cluster, { operations, watches }: History): void {
  cluster.trace = undefined;
  for (const operation of operations) {
    const { request, reply, error } = operation;
    if (reply) cluster.mark(`answered: ${request.kind}`);
    else if (error && isUnknown(operation)) cluster.mark(`failed: ${error}`);
    if (request.kind === "renew" && reply?.ttl === 0) cluster.mark("a renewal came too late");
  }
  for (const { deliveries } of watches) {
    if (deliveries.at(-1)?.compactRevision) cluster.mark("a compaction passed a watch");
  }
  if (cluster.machines.some(({ home }) => home.pagesRead > 0)) cluster.mark("pages were evicted");
}
