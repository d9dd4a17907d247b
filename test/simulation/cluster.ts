import type { MemberOptions } from "../../src/member/environment.ts";
import { asFounder, asNewcomer } from "../../src/member/birth.ts";
import { found, type Roster, toRoster } from "../../src/membership/roster.ts";
import type { Methods } from "../../src/wire/messages.ts";
import { type Draft, type MethodName, methods } from "../../src/wire/schema.ts";
import { Violation } from "../history/history.ts";
import { sleep } from "../history/target.ts";
import type { Random } from "../support/random.ts";
import { Checks } from "./checks.ts";
import { Clients } from "./clients.ts";
import { Machine } from "./machine.ts";
import { Network } from "./network.ts";
import { Process, Scheduler } from "./scheduler.ts";

export interface Settings {
  readonly size: number;
  /** Each clock runs fast or slow by up to this share. */
  readonly clockDrift: number;
  readonly member: Omit<MemberOptions, "name" | "clientUrls">;
}

const TOKEN = "simulated";
/** Well above a request's timeout, which is the longest wait in a member. */
export const PATIENCE_MS = 15_000;

/** Real members, on simulated machines. */
export class Cluster {
  readonly scheduler = new Scheduler();
  /** That of clients and operators. It keeps true time, and never stops. */
  readonly clock = new Process(this.scheduler);
  readonly checks = new Checks(this);
  readonly clients = new Clients(this);
  readonly network: Network;
  readonly machines: Machine[] = [];
  /** How often each rare thing has happened. */
  readonly marks = new Map<string, number>();
  trace: ((line: string) => void) | undefined;
  private readonly firstRoster: Roster;

  constructor(
    readonly random: Random,
    readonly settings: Settings,
  ) {
    this.network = new Network(this.scheduler, random);
    const founders = () => this.machines.slice(0, settings.size).map(asListed);
    for (let i = 0; i < settings.size; i++) {
      const name = `m${i}`;
      this.machines.push(new Machine(this, name, async () => asFounder(name, founders(), TOKEN)));
    }
    [this.firstRoster] = found(founders(), TOKEN);
  }

  /** Starts the members, and lets time pass for as long as `story` needs. */
  run(story: () => Promise<void>): Promise<void> {
    return this.scheduler.run(() => {
      for (const machine of this.machines) machine.start();
      return story();
    });
  }

  /** One that will ask to join, once it is started. */
  addMachine(): Machine {
    const name = `m${this.machines.length}`;
    const machine: Machine = new Machine(this, name, (environment) =>
      asNewcomer(name, [...new Set([...this.members, machine])].map(asListed), environment),
    );
    this.machines.push(machine);
    return machine;
  }

  machine(name: string): Machine {
    return this.machines[Number(name.slice(1))]!;
  }

  /** The latest that is committed. */
  get roster(): Roster {
    const configuration = this.checks.raft.configurationAt(Infinity);
    return configuration ? toRoster(configuration) : this.firstRoster;
  }

  seatOf({ url }: Machine) {
    return this.roster.seats.find(({ peerUrls }) => peerUrls[0] === url);
  }

  get members(): Machine[] {
    return this.machines.filter((machine) => this.seatOf(machine));
  }

  get voters(): Machine[] {
    return this.machines.filter((machine) => this.seatOf(machine)?.isLearner === false);
  }

  /** Of those that think they lead, the one of the latest term. */
  get leader(): Machine | undefined {
    const termOf = ({ member }: Machine) => member.replica.raft.term;
    return this.machines
      .filter((machine) => machine.isUp && machine.member.replica.raft.isLeader)
      .sort((a, b) => termOf(b) - termOf(a))[0];
  }

  isolate(machine: Machine): void {
    for (const { url } of this.machines) {
      this.network.cut(machine.url, url);
      this.network.cut(url, machine.url);
    }
  }

  async ask<Name extends MethodName>(
    { name }: Machine,
    method: Name,
    request: Draft<Methods[Name]["request"]>,
    timeoutMs = PATIENCE_MS,
  ): Promise<Methods[Name]["response"]> {
    const bytes = methods[method].request.encode(request);
    return methods[method].response.decode(await this.clients.call(name, method, bytes, timeoutMs));
  }

  sleep(ms: number): Promise<void> {
    return sleep(this.clock, ms);
  }

  async until(what: string, holds: () => unknown, patienceMs = PATIENCE_MS): Promise<void> {
    const deadlineMs = this.clock.now() + patienceMs;
    while (!holds()) {
      if (this.clock.now() > deadlineMs) throw new Violation(`waited in vain for ${what}`);
      await this.sleep(10);
    }
  }

  mark(what: string, ...details: unknown[]): void {
    this.marks.set(what, (this.marks.get(what) ?? 0) + 1);
    const show = (detail: unknown) =>
      typeof detail === "string" ? detail : JSON.stringify(detail);
    this.trace?.([this.scheduler.nowMs.toFixed(1), what, ...details.map(show)].join(" "));
  }

  /** One line for each machine, for the report of a failure. */
  describe(): string[] {
    return this.machines.map((machine) => {
      const part = this.voters.includes(machine)
        ? "voter"
        : this.seatOf(machine)
          ? "learner"
          : "out";
      const title = `${machine.name} (${part})`;
      if (!machine.isUp) return `${title} is down ${machine.lastWords}`;
      const { raft, applier, replacement } = machine.member.replica;
      return (
        `${title} ${raft.inspect().role.kind} in term ${raft.term}, log ${raft.baseIndex} to ` +
        `${raft.lastIndex}, commit ${raft.commitIndex}, applied ${applier.applied.index}` +
        (replacement.isDamaged ? ", damaged" : "")
      );
    });
  }
}

const asListed = ({ name, url }: Machine) => ({ name, peerUrls: [url] });
