// What a careful operator does to a cluster. Any request may fail, or take effect much later.
import { AlarmAction } from "../../src/wire/messages.ts";
import type { Cluster } from "./cluster.ts";
import { stateOf } from "./liveness.ts";
import type { Machine } from "./machine.ts";

const MAX_MEMBERS = 5;
const MAX_MACHINES = 9;
const TIMEOUT_MS = 1000;

export class Operator {
  /** Those whose removal was asked for, even if in vain. */
  readonly leaving = new Set<Machine>();

  constructor(private readonly cluster: Cluster) {}

  async changeMembers(): Promise<void> {
    const { random, members, voters, machines } = this.cluster;
    const learner = members.find((machine) => !voters.includes(machine));
    const hasRoom = members.length < MAX_MEMBERS && machines.length < MAX_MACHINES;
    if (learner && random.chance(0.7)) return this.promote(learner);
    if (hasRoom && random.chance(0.55)) return this.add(random.chance(0.5));
    // Removing the last healthy copy would lose data, as it would anywhere.
    const casualty = machines.find((machine) => this.isCasualty(machine));
    const leader = random.chance(0.4) ? this.cluster.leader : undefined;
    return this.remove(casualty ?? leader ?? random.pick(members));
  }

  /** A member whose log is lost can only be removed. */
  async removeRetired(): Promise<void> {
    for (const machine of this.cluster.members) if (machine.isRetired) await this.remove(machine);
  }

  /** The alarm goes up if no majority can say who is right. This operator happens to know. */
  async answerAlarm(): Promise<void> {
    const { cluster } = this;
    const [alarm] = stateOf(cluster.leader)?.alarms.list() ?? [];
    if (!alarm) return;
    const wrong = cluster.voters.filter((it) => stateOf(it)?.backend.table("stray").get("row"));
    // A wrong state may have been copied. Only a minority can stop, and a laggard has no say.
    const appliedBy = (machine: Machine) => machine.member.replica.applier.applied.index;
    const spare = (cluster.voters.length - 1) >> 1;
    const stopped = wrong.sort((a, b) => appliedBy(b) - appliedBy(a)).slice(0, spare);
    for (const machine of stopped) machine.kill();
    if (stopped.length > 0) await cluster.sleep(5000);
    const request = { ...alarm, action: AlarmAction.DEACTIVATE };
    const through = cluster.leader ?? this.anyVoter();
    await this.attempt("disarming", cluster.ask(through, "Alarm", request, TIMEOUT_MS));
    for (const machine of stopped) machine.start();
  }

  isCasualty(machine: Machine): boolean {
    const isHurt = machine.home.isTainted || machine.logFate !== "sound";
    return isHurt && this.cluster.seatOf(machine) !== undefined;
  }

  async moveLeader(): Promise<void> {
    const { cluster } = this;
    const targetID = cluster.seatOf(cluster.random.pick(cluster.voters))!.id;
    const { leader } = cluster;
    if (!leader) return;
    await this.attempt("a transfer", cluster.ask(leader, "MoveLeader", { targetID }, TIMEOUT_MS));
  }

  private async add(isLearner: boolean): Promise<void> {
    const { cluster } = this;
    const machine = cluster.addMachine();
    const request = { peerURLs: [machine.url], isLearner };
    machine.startAfter(cluster.random.below(300));
    const asked = cluster.ask(this.anyVoter(), "MemberAdd", request, TIMEOUT_MS);
    await this.attempt(isLearner ? "adding a learner" : "adding a voter", asked, machine);
  }

  private async promote(machine: Machine): Promise<void> {
    const ID = this.cluster.seatOf(machine)!.id;
    const asked = this.cluster.ask(this.anyVoter(), "MemberPromote", { ID }, TIMEOUT_MS);
    await this.attempt("a promotion", asked, machine);
  }

  private async remove(machine: Machine): Promise<void> {
    const ID = this.cluster.seatOf(machine)?.id;
    if (ID === undefined) return;
    this.leaving.add(machine);
    const asked = this.cluster.ask(this.anyVoter(), "MemberRemove", { ID }, TIMEOUT_MS);
    await this.attempt("a removal", asked, machine);
  }

  private async attempt(what: string, asked: Promise<unknown>, machine?: Machine): Promise<void> {
    await asked.then(
      () => this.cluster.mark(`${what} succeeded`, machine?.name ?? ""),
      (error: Error) => this.cluster.mark(`${what} failed`, machine?.name ?? "", error.message),
    );
  }

  private anyVoter(): Machine {
    return this.cluster.random.pick(this.cluster.voters);
  }
}
