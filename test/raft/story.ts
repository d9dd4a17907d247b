/**
 * A cluster that moves only when told, for tests that read as stories. Members are letters, time
 * stands still, and `settle` delivers messages and finishes writes until nothing is left to do.
 * The checker watches every story too.
 */
import type { Message } from "../../src/raft/messages.ts";
import type { Limits } from "../../src/raft/raft.ts";
import type { Configuration, MemberId } from "../../src/raft/types.ts";
import { RaftChecker } from "./checker.ts";
import { Host } from "./host.ts";

export const ELECTION_TICKS = 20;
export const HEARTBEAT_TICKS = 5;

const NAMES = ["A", "B", "C", "D", "E", "F"] as const;
type Name = (typeof NAMES)[number];

export class Actor extends Host {
  /** While true, the write in flight does not finish. */
  slowDisk = false;

  get name(): Name {
    return NAMES[Number(this.id) - 1]!;
  }

  /** The terms of its entries, such as "1 1 3". */
  get terms(): string {
    const { log } = this.raft.inspect();
    const entries = log.between(log.base.index, log.lastIndex);
    return entries.map(({ term }) => term).join(" ");
  }

  get applied(): readonly string[] {
    return this.state.values;
  }

  propose(value: string): string {
    return this.raft.propose(Buffer.from(value));
  }

  proposeMembers(voters: Actor[], learners: Actor[] = []): string {
    return this.raft.propose(Buffer.alloc(0), configurationOf(voters, learners));
  }
}

interface Letter {
  readonly from: Actor;
  readonly to: Actor;
  readonly message: Message;
}

export class Story {
  /** Always six. Those that are not voters at first wait to be added. */
  readonly cast: Record<Name, Actor>;
  private readonly actors: Actor[];
  private groups: Actor[][] | undefined;
  private isDelayed: ((letter: Letter) => boolean) | undefined;
  private delayed: Letter[] = [];

  constructor(voterCount: number, limits: Partial<Limits> = {}) {
    const checker = new RaftChecker();
    const ids = NAMES.map((_, i) => BigInt(i + 1));
    const voters = ids.slice(0, voterCount);
    this.actors = ids.map((id) => {
      // A times out first, then B, and so on.
      const random = (): number => (Number(id) - 1) / NAMES.length;
      const timing = { electionTicks: ELECTION_TICKS, heartbeatTicks: HEARTBEAT_TICKS };
      const configuration = { ...configurationOf([]), voters: voters.includes(id) ? voters : [] };
      const base = { index: 0, term: 0, configuration };
      return new Actor({ id, random, limits, ...timing }, base, checker);
    });
    this.cast = Object.fromEntries(this.actors.map((it) => [it.name, it])) as Record<Name, Actor>;
  }

  /** Starts an election as a hand-over would, so that loyalty to a leader is not in the way. */
  campaign(actor: Actor): string[] {
    actor.raft.step(0n, { kind: "campaignNow", term: actor.raft.term });
    return this.settle();
  }

  /** Restarts an old leader, which then needs two tries: its first term is already taken. */
  comeBack(actor: Actor): void {
    actor.crash();
    actor.start();
    this.campaign(actor);
    this.campaign(actor);
  }

  write(leader: Actor, ...values: string[]): string[] {
    for (const value of values) {
      const outcome = leader.propose(value);
      if (outcome !== "appended") throw new Error(`${leader.name} answered ${outcome}`);
    }
    return this.settle();
  }

  /** Only members of the same group hear each other. */
  partition(...groups: Actor[][]): void {
    this.groups = groups;
  }

  /** Keeps the messages that match until `release`. */
  delay(matches: (letter: Letter) => boolean): void {
    this.isDelayed = matches;
  }

  /** From now on every message arrives. Those already delayed stay so. */
  heal(): void {
    this.groups = this.isDelayed = undefined;
  }

  release(): string[] {
    this.isDelayed = undefined;
    return [...this.deliver(this.delayed.splice(0)), ...this.settle()];
  }

  /** Time passes for the given members, or for all. */
  tick(ticks: number, actors = this.actors): string[] {
    return Array.from({ length: ticks }).flatMap(() => {
      for (const actor of actors) if (actor.up) actor.raft.tick();
      return this.settle();
    });
  }

  /** Returns a line for each message delivered. */
  settle(): string[] {
    const lines: string[] = [];
    for (let busy = true; busy;) {
      busy = false;
      const letters: Letter[] = [];
      for (const from of this.actors.filter((actor) => actor.up)) {
        for (const { to, message } of from.raft.takeMessages()) {
          letters.push({ from, to: this.actor(to), message });
        }
        from.beginWrite();
        if (from.write && !from.slowDisk) {
          from.finishWrite();
          busy = true;
        }
        from.apply();
      }
      const sent = letters.filter(({ from, to }) => this.canHear(from, to));
      this.delayed.push(...sent.filter((letter) => this.isDelayed?.(letter)));
      lines.push(...this.deliver(sent.filter((letter) => !this.isDelayed?.(letter))));
      busy ||= letters.length > 0;
    }
    return lines;
  }

  private actor(id: MemberId): Actor {
    return this.actors[Number(id) - 1]!;
  }

  private canHear(from: Actor, to: Actor): boolean {
    return this.groups?.some((group) => group.includes(from) && group.includes(to)) ?? true;
  }

  private deliver(letters: Letter[]): string[] {
    return letters
      .filter(({ to }) => to.up)
      .map(({ from, to, message }) => {
        to.raft.step(from.id, message);
        return `${from.name}>${to.name} ${describe(message)}`;
      });
  }
}

/** A cluster in which A leads term 1, and has committed its opening entry. */
export function ledByA(voterCount: number, limits?: Partial<Limits>): Story {
  const story = new Story(voterCount, limits);
  story.settle();
  if (voterCount > 1) story.campaign(story.cast.A);
  return story;
}

function configurationOf(voters: Actor[], learners: Actor[] = []): Configuration {
  const ids = (actors: Actor[]): MemberId[] => actors.map(({ id }) => id);
  return { voters: ids(voters), learners: ids(learners), context: Buffer.alloc(0) };
}

function describe(message: Message): string {
  switch (message.kind) {
    case "append": {
      const { entries, prev, commitIndex, pledgedIndex, urgent } = message;
      const pledge = pledgedIndex > commitIndex ? `, pledge ${pledgedIndex}` : "";
      const indexes = entries.map(({ index }) => index).join(" ");
      return `append [${indexes}] after ${prev.index}, commit ${commitIndex}${pledge}${urgent ? ", urgent" : ""}`;
    }
    case "accepted":
    case "readIndex":
      return `${message.kind} ${message.index}`;
    case "rejected":
      return `rejected ${message.index}, hint ${message.hint.index}`;
    default:
      return message.kind;
  }
}
