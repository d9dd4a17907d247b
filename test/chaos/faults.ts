// Each fault strikes, lasts for a while, and undoes itself. It tells whether it had any effect.
import { setTimeout as sleep } from "node:timers/promises";
import type { MemberProcess } from "../../cluster/member-process.ts";
import { MiB } from "../../src/base/bytes.ts";
import { DEFAULT_SIZES } from "../../src/member/environment.ts";
import { codecs } from "../../src/wire/schema.ts";
import { Violation } from "../history/history.ts";
import type { Target } from "../history/target.ts";
import { BALLAST } from "../support/outrun-log.ts";
import type { Random } from "../support/random.ts";
import { ELECTION_MS, type Stage } from "./stage.ts";

export interface Scene {
  readonly stage: Stage;
  readonly target: Target;
  readonly random: Random;
  /** As often as not, the leader. */
  readonly victim: MemberProcess;
  readonly others: readonly MemberProcess[];
  /** How long the fault lasts. */
  readonly lastsMs: number;
}

export interface Fault {
  readonly name: string;
  /** Faults in different places may overlap. */
  readonly place: "processes" | "network";
  /** It does not single out the victim. */
  readonly isGeneral?: boolean;
  /** It lasts until the others have taken writes, so two such faults could wait for each other. */
  readonly needsMajority?: boolean;
  readonly strike: (scene: Scene) => Promise<boolean>;
}

export const FAULTS: readonly Fault[] = [
  {
    name: "kill one",
    place: "processes",
    strike: (scene) => whileDown(scene, [scene.victim], "SIGKILL"),
  },
  {
    name: "kill all",
    place: "processes",
    isGeneral: true,
    strike: (scene) => whileDown({ ...scene, lastsMs: 0 }, scene.stage.members, "SIGKILL"),
  },
  {
    name: "kill the proxy",
    place: "processes",
    isGeneral: true,
    strike: (scene) => whileDown({ ...scene, lastsMs: 0 }, [scene.stage.proxy], "SIGKILL"),
  },
  {
    name: "restart in good order",
    place: "processes",
    strike: (scene) => whileDown({ ...scene, lastsMs: 0 }, [scene.victim], "SIGTERM"),
  },
  {
    name: "freeze",
    place: "processes",
    async strike({ victim, lastsMs }) {
      victim.signal("SIGSTOP");
      await sleep(lastsMs);
      victim.signal("SIGCONT");
      return true;
    },
  },
  {
    name: "kill until a snapshot is needed",
    needsMajority: true,
    place: "processes",
    strike: (scene) =>
      needsSnapshot(scene, () => whileDown(scene, [scene.victim], "SIGKILL", outrunLog)),
  },
  networkFault("partition", ({ stage, victim }) => stage.links.isolate(victim.name)),
  networkFault("partition one pair", ({ stage, victim, others: [other] }) => {
    stage.links.block(victim.name, other!.name);
    stage.links.block(other!.name, victim.name);
  }),
  networkFault("one-way partition, unheard", ({ stage, victim, others }) => {
    for (const other of others) stage.links.block(victim.name, other.name);
  }),
  networkFault("one-way partition, deaf", ({ stage, victim, others }) => {
    for (const other of others) stage.links.block(other.name, victim.name);
  }),
  networkFault("slow links", ({ stage, victim, random }) =>
    stage.links.slow(victim.name, random.between(20, ELECTION_MS)),
  ),
  {
    name: "partition until a snapshot is needed",
    needsMajority: true,
    place: "network",
    strike: (scene) =>
      needsSnapshot(scene, async () => {
        scene.stage.links.isolate(scene.victim.name);
        await outrunLog(scene);
        scene.stage.links.heal({ dropHeld: true });
      }),
  },
];

async function whileDown(
  scene: Scene,
  victims: readonly MemberProcess[],
  signal: "SIGKILL" | "SIGTERM",
  meanwhile = ({ lastsMs }: Scene) => sleep(lastsMs),
) {
  await Promise.all(victims.map((victim) => scene.stage.end(victim, signal)));
  await meanwhile(scene);
  for (const victim of victims) scene.stage.start(victim);
  return true;
}

function networkFault(name: string, hinder: (scene: Scene) => void): Fault {
  const strike = async (scene: Scene) => {
    const { links } = scene.stage;
    const before = links.hindered;
    hinder(scene);
    await sleep(scene.lastsMs);
    links.heal({ dropHeld: scene.random.chance(0.5) });
    return links.hindered > before;
  };
  return { name, place: "network", strike };
}

async function needsSnapshot({ stage, victim }: Scene, holdBack: () => Promise<unknown>) {
  const before = stage.snapshotsInstalled;
  await holdBack();
  // A fault that overlaps this one may have killed it.
  while (!victim.isRunning) await sleep(20, undefined, { ref: false });
  await victim.ready().catch((error: unknown) => {
    if (victim.isRunning) throw error;
  });
  return stage.snapshotsInstalled > before;
}

const BALLAST_TIMEOUT_MS = 120_000;
/** The log is cut once the state is on disk, which it is within a second. */
const CUT_MS = 1500;

/** Writes more than the log keeps for a follower that is away. */
async function outrunLog({ target, random, others }: Scene) {
  const ballast = codecs.TxnRequest.encode(BALLAST);
  const deadlineMs = performance.now() + BALLAST_TIMEOUT_MS;
  for (let bytes = 0; bytes <= DEFAULT_SIZES.marginBytes + MiB;) {
    await target.call(random.pick(others).name, "Txn", ballast, 5000).then(
      () => (bytes += MiB),
      (error: Error) => {
        if (performance.now() < deadlineMs) return sleep(50);
        throw new Violation("a majority took no writes", error.message);
      },
    );
  }
  await sleep(CUT_MS);
}
