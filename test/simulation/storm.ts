// The faults. Each run draws its own subset, because all at once would hide each other.
import { type Cluster, PATIENCE_MS } from "./cluster.ts";
import type { Machine } from "./machine.ts";
import { CALM } from "./network.ts";
import { Operator } from "./operator.ts";

/** It returns false if it cannot strike now. */
type Fault = (victim: Machine) => unknown;

export class Storm {
  faults = 0;
  readonly operator: Operator;
  private readonly changesMembers: boolean;
  private readonly errands: Promise<void>[] = [];
  private isOver = false;

  constructor(private readonly cluster: Cluster) {
    this.operator = new Operator(cluster);
    this.changesMembers = cluster.random.chance(0.35);
  }

  async rage(durationMs: number): Promise<void> {
    const { cluster } = this;
    const { random, clock } = cluster;
    const share = random.pick([0.15, 0.3, 0.6]);
    const all = Object.entries(this.catalogue);
    const chosen = [random.pick(all), ...all.filter(() => random.chance(share))];
    const restMs = random.pick([100, 300, 800]);
    const operating = this.operate();
    for (const endMs = clock.now() + durationMs; clock.now() < endMs;) {
      await cluster.sleep(random.next() * restMs);
      const [name, strike] = random.pick(chosen);
      const victim = (random.chance(0.4) && cluster.leader) || random.pick(cluster.members);
      if (strike(victim) === false) continue;
      this.faults++;
      cluster.mark(`fault: ${name}`, victim.name);
    }
    this.heal();
    await Promise.all([operating, ...this.errands]);
  }

  private readonly catalogue: Record<string, Fault> = {
    kill: (victim) => this.crash(victim, "kill"),
    "power loss": (victim) => this.crash(victim, "losePower"),
    "power loss everywhere": () => {
      for (const machine of this.cluster.machines) this.crash(machine, "losePower");
    },
    "crash at a step of the log": (victim) => {
      victim.disk.beforeStep = this.fuse(victim, 12);
    },
    "crash at a step of the database": (victim) => {
      victim.home.onStep = this.fuse(victim, 40);
    },
    "crash of each new leader": () => {
      const struck = new Set<unknown>();
      this.repeatedly(2, () => {
        const { leader, random } = this.cluster;
        if (!leader || struck.has(leader.run)) return;
        struck.add(leader.run);
        this.cluster.clock.after(random.next() * 8, () => this.crash(leader, "losePower", 30));
      });
    },
    "orderly restart": (victim) => victim.isUp && this.errands.push(this.restart(victim)),
    pause: ({ run }) => {
      run?.process.pause();
      this.later(() => run?.process.resume());
    },
    "slow processor": ({ run }) => {
      if (run) run.process.workMs = () => (this.cluster.random.chance(0.03) ? 6 : 0);
      this.later(() => run && (run.process.workMs = undefined));
    },

    isolation: (victim) => {
      this.cluster.isolate(victim);
      this.later(() => this.cluster.network.heal());
    },
    partition: () => {
      const { machines, random, network } = this.cluster;
      const side = machines.filter(() => random.chance(0.5));
      const isOneWay = random.chance(0.4);
      for (const a of side) {
        for (const b of machines.filter((machine) => !side.includes(machine))) {
          network.cut(a.url, b.url);
          if (!isOneWay) network.cut(b.url, a.url);
        }
      }
      this.later(() => network.heal());
    },
    "closed connection": ({ run }) => {
      const peer = this.cluster.random.pick(this.cluster.roster.seats).id;
      run?.process.soon(() => run.port.disconnect(peer));
    },
    "bad weather": () => {
      const { random, network } = this.cluster;
      const share = () => random.pick([0, 0.02, 0.2]);
      const [latencyMs, lateMs] = [random.pick([1, 5, 40]), random.pick([20, 600])];
      network.weather = { latencyMs, lateMs, dropped: share(), repeated: share(), late: share() };
      this.later(() => (network.weather = CALM));
    },
    "leader transfer": () => this.errands.push(this.operator.moveLeader()),

    "slow disk": ({ disk, home }) => {
      const slow = this.cluster.random.pick([disk, home]);
      slow.maxLatencyMs = this.cluster.random.pick([10, 60, 700]);
      this.later(() => (slow.maxLatencyMs = 1));
    },
    "full disk": (victim) => {
      victim.disk.capacityBytes = victim.disk.usedBytes;
      victim.home.isFull = this.cluster.random.chance(0.5);
      this.later(() => this.healDisks(victim));
    },
    "failed sync": ({ disk, home }) => {
      if (this.cluster.random.chance(0.5)) disk.failNextSync();
      else home.nextSyncFails = true;
    },

    "flipped bit in the state": (victim) =>
      this.canSpare(victim, 2) && this.whileDown(victim, () => victim.home.flipBit()),
    "flipped bits under a running member": (victim) =>
      this.canSpare(victim, 2) &&
      victim.home[this.cluster.random.pick(["flipBit", "flipBits"] as const)](),
    "dropped batch": (victim) =>
      this.canSpare(victim, 2) &&
      this.whileDown(victim, () => victim.home.dropBatch(this.cluster.random.between(1, 3))),
    "lost database": (victim) =>
      this.canSpare(victim, 2) && this.whileDown(victim, () => victim.home.loseDatabase()),
    "flipped bit in the log": (victim) =>
      this.canSpare(victim, 3) && this.whileDown(victim, () => victim.rotLog()),
    "wiped folder": (victim) => {
      // Only those who have met a member can tell that it was wiped.
      const knowsIt = ({ run }: Machine) => run?.member?.replica.wal.acquaintances.has(victim.id!);
      const isKnown = this.cluster.machines.every((it) => it === victim || knowsIt(it));
      if (this.changesMembers || !isKnown || !this.canSpare(victim, 3)) return false;
      return this.whileDown(victim, () => victim.wipe());
    },
    "silent divergence": (victim) => {
      const { checks, voters } = this.cluster;
      if (this.changesMembers || voters.length % 2 === 0 || !this.canSpare(victim, 3)) return false;
      // No client can see this, as none may be given a wrong answer.
      victim.member.replica.applier.state?.backend.table("stray").set("row", 1);
      return (checks.mayDiverge = true);
    },
  };

  private async operate(): Promise<void> {
    const { cluster, operator } = this;
    while (!this.isOver) {
      await cluster.sleep(cluster.random.next() * 500);
      await operator.removeRetired();
      if (this.changesMembers && !this.isOver) await operator.changeMembers();
    }
  }

  /** No store survives the loss of every copy, so one member at a time may lose data. */
  private canSpare(victim: Machine, votersNeeded: number): boolean {
    const { cluster, operator } = this;
    const staying = cluster.voters.filter((it) => !operator.leaving.has(it) && it.isUp);
    const isAnyHurt = cluster.machines.some((machine) => operator.isCasualty(machine));
    const holdsAll = ({ member }: Machine) =>
      member.replica.raft.lastIndex >= cluster.checks.raft.commitIndex;
    const hasCopy = staying.some((it) => it !== victim && holdsAll(it));
    if (isAnyHurt || cluster.checks.mayDiverge) return false;
    return victim.isUp && hasCopy && staying.length >= votersNeeded;
  }

  private crash(victim: Machine, how: "kill" | "losePower", downMs = this.duration()): void {
    if (this.isOver) return;
    victim[how]();
    victim.startAfter(downMs);
  }

  private whileDown(victim: Machine, tamper: () => void): void {
    this.crash(victim, "kill");
    tamper();
  }

  private fuse(victim: Machine, maxSteps: number): () => void {
    const { random } = this.cluster;
    let steps = random.below(maxSteps);
    return () => steps-- === 0 && this.crash(victim, random.pick(["kill", "losePower"] as const));
  }

  private async restart(victim: Machine): Promise<void> {
    const { run } = victim;
    victim.stop().catch(this.cluster.scheduler.fail);
    await this.cluster.until("an orderly stop", () => victim.run !== run, 2 * PATIENCE_MS);
    victim.startAfter(this.duration());
  }

  private duration(): number {
    const { random } = this.cluster;
    return random.next() * random.pick([20, 400, 400, 2500]);
  }

  private later(undo: () => unknown): void {
    this.cluster.clock.after(this.duration(), () => this.isOver || undo());
  }

  private repeatedly(intervalMs: number, action: () => void): void {
    const { clock } = this.cluster;
    const endMs = clock.now() + this.duration();
    const repeat = () => {
      action();
      if (!this.isOver && clock.now() < endMs) clock.after(intervalMs, repeat);
    };
    repeat();
  }

  private heal(): void {
    const { network, machines } = this.cluster;
    this.isOver = true;
    network.heal();
    network.weather = CALM;
    for (const machine of machines) {
      this.healDisks(machine);
      machine.start();
      machine.run?.process.resume();
      if (machine.run) machine.run.process.workMs = undefined;
    }
  }

  private healDisks({ disk, home }: Machine): void {
    disk.heal();
    disk.maxLatencyMs = home.maxLatencyMs = 1;
    home.isFull = home.nextSyncFails = false;
  }
}
