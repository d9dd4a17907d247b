/**
 * Real processes, sockets and disks under faults, judged by what their clients saw.
 *
 * The workload and the checker are the simulator's (../history/). The workload reaches the cluster
 * by routes.ts, faults.ts disturbs the processes of stage.ts, and timeline.ts draws a failure.
 */
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { checkHistory } from "../history/check.ts";
import { type History, Violation } from "../history/history.ts";
import type { Target } from "../history/target.ts";
import { Workload } from "../history/workload.ts";
import { Random } from "../support/random.ts";
import { FAULTS, type Fault } from "./faults.ts";
import { type Route, clientRoute, directRoute, targetOf } from "./routes.ts";
import { ELECTION_MS, Stage } from "./stage.ts";
import { type Strike, drawTimeline } from "./timeline.ts";

export interface ChaosOptions {
  /** For the members' data and logs, and the evidence of a failure. */
  readonly folder: string;
  /** The run goes on beyond this until every fault has had an effect. */
  readonly durationMs: number;
  /** It picks requests and faults. Real timing never repeats. */
  readonly seed: number;
  readonly size?: number;
  readonly faults?: readonly Fault[];
  readonly onStrike?: (strike: Strike) => void;
}

export interface Outcome {
  /** How often each fault struck, and how much work got done. */
  readonly counts: Record<string, number>;
  readonly failure?: Error;
}

const WORKLOAD = { writers: 8, watchers: 4, restMs: 120, timeoutMs: 1500 };
/** Tries that a fault gets to have its first effect. */
const MAX_TRIES = 5;

export async function runChaos(options: ChaosOptions): Promise<Outcome> {
  const { folder, seed, size = 3, faults = FAULTS } = options;
  const random = new Random(seed);
  const stage = new Stage(folder, size);
  const routes = new Map<string, Route>();
  const target = targetOf(routes);
  const workload = new Workload(target, random.fork(), WORKLOAD);
  const { history } = workload;
  const storm = new Storm(stage, target, random, options);

  const play = async () => {
    await stage.open();
    for (const { name, clientUrl } of [...stage.members, stage.proxy]) {
      routes.set(name, directRoute(clientUrl));
    }
    routes.set("client", clientRoute(stage.cluster.endpoints));
    workload.start();
    await storm.blow(faults);
    await stage.ready();
    // In a short run, chance may not yet have sent every kind of work down every route.
    for (let waits = 0; waits < 600 && firstZero(workDone(history, target.members())); waits++) {
      await sleep(100);
    }
    await workload.finish();
    checkHistory(history);
    // No disk was harmed, so a repair would hide a bug.
    if (stage.timesLogged("the state is damaged") > 0) throw new Violation("a state was damaged");
  };
  const failure = await Promise.race([play(), stage.upset]).then(
    () => undefined,
    (error: Error) => error,
  );
  storm.isOver = true;
  workload.abort();
  await stage.close();
  for (const route of routes.values()) route.close();

  const counts = {
    ...Object.fromEntries(faults.map((fault) => [fault.name, storm.hitsOf(fault)])),
    "snapshots installed": stage.snapshotsInstalled,
    "terms with a leader": termsLed(stage),
    ...workDone(history, target.members()),
  };
  const idle = firstZero(counts);
  const verdict = failure ?? (idle ? new Violation(`the run had none of: ${idle}`) : undefined);
  if (verdict) {
    const { strikes } = storm;
    writeFileSync(join(folder, "history.json"), JSON.stringify({ seed, strikes, ...history }));
    writeFileSync(join(folder, "timeline.html"), drawTimeline(history, strikes, verdict));
  }
  return { counts, failure: verdict };
}

/** Decides which fault strikes whom, and when. */
class Storm {
  readonly strikes: Strike[] = [];
  isOver = false;

  constructor(
    private readonly stage: Stage,
    private readonly target: Target,
    private readonly random: Random,
    private readonly options: ChaosOptions,
  ) {}

  async blow(faults: readonly Fault[]) {
    const { random, stage } = this;
    const endMs = performance.now() + this.options.durationMs;
    for (const fault of random.shuffled(faults)) {
      for (let tries = 0; tries < MAX_TRIES && this.hitsOf(fault) === 0; tries++) {
        await this.strike([fault], 3 * ELECTION_MS);
        await stage.ready();
      }
    }
    // From here on faults also last longer, overlap, and hit a cluster that has not yet recovered.
    while (performance.now() < endMs) {
      const fault = random.pick(faults);
      const elsewhere = random
        .shuffled(faults)
        .find((it) => it.place !== fault.place && !it.needsMajority);
      const together = elsewhere && random.chance(0.3) ? [fault, elsewhere] : [fault];
      await this.strike(together, random.pick([2, 4, 16]) * ELECTION_MS);
      if (random.chance(0.3)) continue;
      await stage.ready();
      await sleep(random.below(2000));
    }
  }

  hitsOf({ name }: Fault) {
    return this.strikes.filter(({ fault, hadEffect }) => fault === name && hadEffect).length;
  }

  private async strike(faults: readonly Fault[], longestMs: number) {
    const { stage, target, random } = this;
    const statuses = await Promise.all(stage.members.map((it) => it.status().catch(() => {})));
    const leader = stage.members.find((_, position) => {
      const status = statuses[position];
      return status && status.leader === status.header?.memberId;
    });
    if (this.isOver) throw new Error("the run is over");
    const strikeOne = async (fault: Fault) => {
      const victim = leader && random.chance(0.4) ? leader : random.pick(stage.members);
      const others = random.shuffled(stage.members.filter((member) => member !== victim));
      const lastsMs = random.between(longestMs / 4, longestMs);
      const whom = victim === leader ? `${victim.name}, the leader` : victim.name;
      const strike: Strike = {
        fault: fault.name,
        victim: fault.isGeneral ? "" : whom,
        startMs: performance.now(),
      };
      this.strikes.push(strike);
      this.options.onStrike?.(strike);
      strike.hadEffect = await fault.strike({ stage, target, random, victim, others, lastsMs });
      strike.endMs = performance.now();
    };
    await Promise.all(faults.map(strikeOne));
  }
}

const firstZero = (counts: Outcome["counts"]) => Object.keys(counts).find((it) => counts[it] === 0);

function termsLed({ members }: Stage) {
  const lines = members.flatMap(({ log }) => log.match(/.*a leader was elected.*/g) ?? []);
  return new Set(lines.map((line) => /"term":(\d+)/.exec(line)?.[1])).size;
}

function workDone({ operations, watches }: History, routes: readonly string[]) {
  const answered = operations.filter(({ reply }) => reply);
  const ofKind = (kind: string) => answered.filter(({ request }) => request.kind === kind).length;
  const counts: Record<string, number> = {
    compactions: ofKind("compact"),
    "lease renewals": ofKind("renew"),
    "locks taken": ofKind("lock"),
  };
  for (const route of routes) {
    counts[`replies through ${route}`] = answered.filter(({ member }) => member === route).length;
  }
  for (const route of routes) {
    counts[`events through ${route}`] = watches
      .flatMap(({ member, deliveries }) => (member === route ? deliveries : []))
      .reduce((sum, { events }) => sum + events.length, 0);
  }
  return counts;
}
