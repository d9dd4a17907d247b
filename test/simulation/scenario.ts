// Directed tests: a calm simulated cluster, to which a story does one particular thing.
import { test } from "vitest";
import { DEFAULT_SIZES, type Sizes } from "../../src/member/environment.ts";
import { decodeFrame, type PeerMessage } from "../../src/member/peer-messages.ts";
import { Random } from "../support/random.ts";
import { Cluster } from "./cluster.ts";
import { settle } from "./liveness.ts";
import type { Machine } from "./machine.ts";

export const ELECTION_MS = 200;

export interface Stage extends Partial<Sizes> {
  readonly size?: number;
  /** The story is told once for each. */
  readonly seeds?: number;
}

/** The leader comes first. */
type Story = (cluster: Cluster, ...machines: Machine[]) => Promise<void>;

export function scenario(name: string, { seeds = 3, ...stage }: Stage, story: Story): void {
  test(name, async () => {
    for (let seed = 1; seed <= seeds; seed++) await play(seed, stage, story);
  });
}

/** By default no page is cached and no log is kept, so a member that lags needs a snapshot. */
export async function play(seed: number, { size = 3, ...sizes }: Stage, story: Story) {
  const random = new Random(seed);
  const cluster = new Cluster(random, {
    size,
    clockDrift: 0,
    member: {
      heartbeatMs: 40,
      electionMs: ELECTION_MS,
      maxLearners: 1,
      strictReconfigCheck: true,
      sizes: {
        ...DEFAULT_SIZES,
        pageBytes: 1,
        cacheBytes: 0,
        marginBytes: 0,
        laggardBytes: 0,
        flushBytes: 1,
        maxUnwrittenBytes: 100_000,
        maxUnappliedBytes: 100_000,
        wal: { firstSegmentBytes: 512, fullSegmentBytes: 512, randomBytes: (n) => random.bytes(n) },
        ...sizes,
      },
    },
  });
  await cluster.run(async () => {
    const leader = await settle(cluster);
    await story(cluster, leader, ...cluster.machines.filter((machine) => machine !== leader));
  });
}

export function put(cluster: Cluster, through: Machine, key: string, value = "", lease = 0n) {
  return cluster.ask(through, "Put", { key: Buffer.from(key), value: Buffer.from(value), lease });
}

/** Writes each of the keys `k0`, `k1` and so on. */
export async function fill(cluster: Cluster, through: Machine, value: string, keys = 10) {
  for (let i = 0; i < keys; i++) await put(cluster, through, `k${i}`, value);
}

export async function get(cluster: Cluster, through: Machine, key: string, serializable = false) {
  const { kvs } = await cluster.ask(through, "Range", { key: Buffer.from(key), serializable });
  return kvs[0]?.value.toString();
}

export async function join(cluster: Cluster, through: Machine, isLearner = false) {
  const machine = cluster.addMachine();
  await cluster.ask(through, "MemberAdd", { peerURLs: [machine.url], isLearner });
  machine.start();
  await cluster.until("it to join", () => machine.run?.member?.replica.raft.committedInTerm);
  return machine;
}

export const carries = (frame: Buffer, holds: (message: PeerMessage) => boolean) =>
  decodeFrame(frame).some(holds);

export const timesOf = (cluster: Cluster, mark: string) => cluster.marks.get(mark) ?? 0;
export const INSTALLED = "installed a peer's state";
export const DAMAGED = "the state is damaged; repairing it";
