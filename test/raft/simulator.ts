/**
 * One seeded life of a cluster. First comes a storm of faults, requests and membership changes,
 * in which the checker guards safety. Then the faults heal, and the cluster must make progress.
 */
import { deepStrictEqual } from "node:assert";
import { ENTRY_OVERHEAD_BYTES } from "../../src/raft/log.ts";
import type { Checkpoint, Configuration } from "../../src/raft/types.ts";
import { Random } from "../support/random.ts";
import { termOnDisk } from "./disk.ts";
import type { Host } from "./host.ts";
import { checkLiveness } from "./liveness.ts";
import { TIMEOUT, World } from "./world.ts";

const STORM_STEPS = 40 * TIMEOUT;
const MAX_VOTERS = 5;
const MAX_HOSTS = 8;
const NOBODY: Configuration = { voters: [], learners: [], context: Buffer.alloc(0) };

/** Throws if a rule is broken. Returns how often each rare thing happened. */
export function simulate(seed: number): Map<string, number> {
  const storm = new Storm(new Random(seed));
  try {
    storm.run();
    checkLiveness(storm.world, storm.random);
    for (const host of storm.world.hosts) storm.checkState(host);
  } catch (error) {
    throw new Error(`seed ${seed}, step ${storm.world.now}: ${String(error)}`, { cause: error });
  }
  return storm.world.marks;
}

class Storm {
  readonly world: World;
  readonly random: Random;
  private serial = 0;

  constructor(random: Random) {
    this.random = random;
    // Limits are tiny, so that a short run meets them all.
    this.world = new World(random, {
      appendBytes: random.pick([1, 3, 50]) * ENTRY_OVERHEAD_BYTES,
      windowAppends: random.pick([1, 4, 64]),
      windowBytes: random.pick([2, 100]) * ENTRY_OVERHEAD_BYTES,
      uncommittedBytes: random.pick([4, 30]) * ENTRY_OVERHEAD_BYTES,
      pendingReads: random.pick([4, 64]),
    });
    const voters = Array.from({ length: random.pick([1, 2, 3, 3, 3, 4, 5, 5]) }, (_, i) =>
      BigInt(i + 1),
    );
    const restored = random.chance(0.2) ? 1 : 0;
    const base = { index: restored, term: restored, configuration: { ...NOBODY, voters } };
    for (const _ of voters) this.world.addHost(base);
  }

  run(): void {
    const { world, random } = this;
    const some = (most: number): number => random.pick([0, most / 10, most / 3, most]);
    world.weather = {
      drop: some(0.2),
      repeat: some(0.2),
      delay: some(0.3),
      slowWrite: some(0.3),
      lateOutput: some(0.5),
    };
    // Each run has its own mix: a fault that is always frequent would hide those that need calm.
    const events: [chance: number, happen: (host: Host) => void][] = [
      [random.pick([0.02, 0.2, 0.6]), (host) => this.propose(host)],
      [random.pick([0.05, 0.3]), (host) => host.raft.read(BigInt(++this.serial))],
      [some(0.1), (host) => this.changeMembers(host)],
      [some(0.05), (host) => host.raft.transferLeadership(random.pick(world.hosts).id)],
      [some(0.1), (host) => this.compact(host)],
      [some(0.03), (host) => world.crash(host, { closeConnections: random.chance(0.7) })],
      [some(0.01), (host) => world.pausedUntil.set(host, world.now + random.below(4 * TIMEOUT))],
      [some(0.05), (host) => this.closeConnection(host)],
      [some(0.02), (host) => this.partition(host)],
      [0.01, () => world.cuts.clear()],
    ];
    const restartChance = random.pick([0.01, 0.05, 0.5]);
    while (world.now < STORM_STEPS) {
      for (const [chance, happen] of events) {
        const host = random.chance(chance) ? this.target() : undefined;
        if (host) happen(host);
      }
      for (const host of world.hosts) {
        if (host.up || !random.chance(restartChance)) continue;
        if (random.chance(0.3)) this.loseTail(host);
        world.restart(host);
      }
      world.step();
    }
  }

  /** Equal applied indexes mean equal state, however it got there. */
  checkState({ state }: Host): void {
    const expected = [...this.world.checker.committed.values()]
      .filter(({ index, data }) => index <= state.at.index && data.length > 0)
      .map(({ data }) => data.toString());
    deepStrictEqual(state.values, expected);
  }

  /** Half the time a leader, deposed or not, since most of interest happens to them. */
  private target(): Host | undefined {
    const { running } = this.world;
    const leaders = running.filter((host) => host.raft.isLeader);
    const choice = leaders.length > 0 && this.random.chance(0.5) ? leaders : running;
    return choice.length > 0 ? this.random.pick(choice) : undefined;
  }

  private propose(host: Host): void {
    this.world.mark(`proposal ${host.raft.propose(Buffer.from(`v${++this.serial}`))}`);
  }

  private compact(host: Host): void {
    const entries = (counts: number[]): number => this.random.pick(counts) * ENTRY_OVERHEAD_BYTES;
    host.compact({ marginBytes: entries([0, 3, 20]), laggardBytes: entries([0, 10, 100]) });
    this.checkState(host);
  }

  private closeConnection(host: Host): void {
    const peers = this.world.peersOf(host);
    if (peers.length > 0) this.world.closeConnection(host, this.random.pick(peers));
  }

  /** Parts a group from the rest, in one direction or both. */
  private partition(host: Host): void {
    const { world, random } = this;
    const group = world.hosts.filter((other) => other === host || random.chance(0.2));
    const direction = random.pick(["in", "out", "both", "both"]);
    if (random.chance(0.5)) world.cuts.clear();
    for (const inside of group) {
      for (const outside of world.hosts.filter((other) => !group.includes(other))) {
        if (direction !== "in") world.cut(inside, outside);
        if (direction !== "out") world.cut(outside, inside);
      }
    }
  }

  private changeMembers(host: Host): void {
    const { world, random } = this;
    if (!host.raft.isLeader) return;
    const { voters, learners } = host.raft.configuration;
    const newcomer = BigInt(world.hosts.length + 1);
    const chosen = random.pick([...voters, ...learners]);
    const without = (ids: readonly bigint[]): bigint[] => ids.filter((id) => id !== chosen);
    const changes = {
      "voter added": { voters: [...voters, newcomer], learners },
      "learner added": { voters, learners: [...learners, newcomer] },
      "learner promoted": { voters: [...without(voters), chosen], learners: without(learners) },
      "member removed": { voters: without(voters), learners: without(learners) },
    };
    const [name, next] = random.pick(Object.entries(changes));
    const joins = name.endsWith("added");
    if (next.voters.length < 1 || next.voters.length > MAX_VOTERS) return;
    if (joins && world.hosts.length >= MAX_HOSTS) return;
    if (name === "learner promoted" && voters.includes(chosen)) return;
    const context = Buffer.from(name);
    if (host.raft.propose(Buffer.alloc(0), { ...next, context }) !== "appended") return;
    world.mark(name === "member removed" && chosen === host.id ? "leader removed" : name);
    if (joins) world.addHost(this.joiningBase(host));
  }

  /** A newcomer knows no members, or those that it fetched from an applied state. */
  private joiningBase(source: Host): Checkpoint {
    const configuration = this.random.pick([NOBODY, source.state.at.configuration]);
    return { index: 0, term: 0, configuration };
  }

  /**
   * Rot in the last batch looks like a torn tail, so acknowledged entries are cut off. That loses
   * a copy, which no protocol survives in general: here it hits only what all others hold.
   */
  private loseTail(host: Host): void {
    const { world } = this;
    const lost = host.disk.entries.slice(-this.random.between(1, 3));
    const spare = lost.every(
      ({ index, term, configuration }) =>
        !configuration &&
        world.checker.committed.get(index)?.term === term &&
        world.hosts.every(
          ({ disk }) => index < disk.base.index || termOnDisk(disk, index) === term,
        ),
    );
    if (lost.length === 0 || !spare || host.raft.configuration.voters.length < 3) return;
    host.disk = { ...host.disk, entries: host.disk.entries.slice(0, -lost.length) };
    world.mark("acknowledged tail lost");
  }
}
