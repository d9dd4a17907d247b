/** Hosts on a simulated network and simulated disks. Time moves in steps, four to a tick. */
import { packMessage, unpackMessage } from "../../src/raft/message-codec.ts";
import type { Limits } from "../../src/raft/raft.ts";
import type { Checkpoint, LogWrite, MemberId } from "../../src/raft/types.ts";
import type { Random } from "../support/random.ts";
import { RaftChecker } from "./checker.ts";
import { Host } from "./host.ts";

const STEPS_PER_TICK = 4;
const ELECTION_TICKS = 12;
const HEARTBEAT_TICKS = 2;
/** An election timeout, in steps. */
export const TIMEOUT = ELECTION_TICKS * STEPS_PER_TICK;

/** The chance of each mishap, for a message or a write. */
export interface Weather {
  readonly drop: number;
  readonly repeat: number;
  readonly delay: number;
  readonly slowWrite: number;
  /** The host takes in more before it pulls Raft's output. */
  readonly lateOutput: number;
}

export const CALM: Weather = { drop: 0, repeat: 0, delay: 0, slowWrite: 0, lateOutput: 0 };

export class World {
  now = 0;
  weather = CALM;
  readonly hosts: Host[] = [];
  readonly checker = new RaftChecker();
  /** Directed links, as "from>to", that lose everything. */
  readonly cuts = new Set<string>();
  readonly pausedUntil = new Map<Host, number>();
  /** How often each rare thing happened. */
  readonly marks = new Map<string, number>();

  private readonly agenda = new Map<number, (() => void)[]>();
  /** Messages sent on an earlier connection are lost with it. */
  private readonly connections = new Map<string, number>();
  private readonly random: Random;
  private readonly limits: Partial<Limits>;

  constructor(random: Random, limits: Partial<Limits>) {
    this.random = random;
    this.limits = limits;
  }

  get running(): Host[] {
    return this.hosts.filter((host) => host.up && !this.isPaused(host));
  }

  host(id: MemberId): Host {
    return this.hosts[Number(id) - 1]!;
  }

  addHost(base: Checkpoint): Host {
    const options = {
      id: BigInt(this.hosts.length + 1),
      electionTicks: ELECTION_TICKS,
      heartbeatTicks: HEARTBEAT_TICKS,
      random: this.random.next,
      limits: this.limits,
    };
    const host = new Host(options, base, this.checker);
    this.hosts.push(host);
    for (const peer of this.peersOf(host)) this.connect(host, peer);
    return host;
  }

  mark(name: string): void {
    this.marks.set(name, (this.marks.get(name) ?? 0) + 1);
  }

  step(): void {
    this.now++;
    for (const event of this.agenda.get(this.now) ?? []) event();
    this.agenda.delete(this.now);
    for (const host of this.running) {
      if ((this.now + Number(host.id)) % STEPS_PER_TICK === 0) host.raft.tick();
      if (!this.late()) this.startWrite(host);
      if (!this.late()) this.sendMessages(host);
      if (!this.late()) host.apply();
      for (const peer of host.raft.takeSnapshotRequests()) this.sendSnapshot(host, this.host(peer));
    }
  }

  cut(from: Host, to: Host): void {
    this.cuts.add(link(from, to));
  }

  /** Each end hears of the close, and of the new connection, in its own time. */
  closeConnection(a: Host, b: Host): void {
    for (const [from, to] of [[a, b] as const, [b, a] as const]) {
      this.connections.set(link(from, to), this.now);
      this.later(from, this.random.between(1, 3), () => from.raft.peerClosed(to.id));
    }
    this.connect(a, b);
  }

  crash(host: Host, { closeConnections }: { closeConnections: boolean }): void {
    host.crash(host.write && this.partOf(host.write, host));
    this.pausedUntil.delete(host);
    if (closeConnections) for (const peer of this.peersOf(host)) this.closeConnection(host, peer);
  }

  restart(host: Host): void {
    host.start();
    if (host.raft.inspect().log.restarting) this.mark("log restarted at the state");
    for (const peer of this.peersOf(host)) this.connect(host, peer);
  }

  peersOf(host: Host): Host[] {
    return this.hosts.filter((peer) => peer !== host);
  }

  private connect(a: Host, b: Host): void {
    for (const [from, to] of [[a, b] as const, [b, a] as const]) {
      this.later(from, this.random.between(4, 8), () => {
        if (to.up && !this.cuts.has(link(from, to))) from.raft.peerConnected(to.id);
      });
    }
  }

  /** A crash keeps the parts of a write up to some point. */
  private partOf(write: LogWrite, { disk }: Host): LogWrite {
    const parts = this.random.between(0, 2 + write.entries.length);
    this.mark("crash during a write");
    return {
      ballot: parts >= 1 ? write.ballot : undefined,
      restartAt: parts >= 2 ? write.restartAt : undefined,
      entries: write.entries.slice(0, Math.max(0, parts - 2)),
      commitIndex: parts >= 1 ? write.commitIndex : disk.commitIndex,
    };
  }

  private startWrite(host: Host): void {
    const write = host.beginWrite();
    if (!write) return;
    const { base, entries } = host.disk;
    const first = write.entries[0]?.index ?? Infinity;
    if (first <= base.index + entries.length) this.mark("entries replaced");
    const slow = this.random.chance(this.weather.slowWrite);
    this.later(host, slow ? this.longTime() : this.random.between(1, 2), () => host.finishWrite());
  }

  private sendMessages(from: Host): void {
    for (const { to: id, message } of from.raft.takeMessages()) {
      const to = this.host(id);
      const packed = packMessage(message);
      this.mark(message.kind);
      do this.transmit(from, to, () => to.raft.step(from.id, unpackMessage(packed)));
      while (this.random.chance(this.weather.repeat));
    }
  }

  private sendSnapshot(from: Host, to: Host): void {
    const { state } = from;
    const { term } = from.raft;
    let ok = false;
    this.transmit(from, to, () => {
      ok = true;
      this.mark(to.offerSnapshot(from.id, term, state) ? "snapshot installed" : "snapshot ignored");
    });
    this.later(from, this.random.between(1, 12), () => from.raft.snapshotSent(to.id, ok));
  }

  private transmit(from: Host, to: Host, deliver: () => void): void {
    const name = link(from, to);
    if (this.cuts.has(name) || this.random.chance(this.weather.drop)) return;
    const connection = this.connections.get(name);
    const steps = this.random.chance(this.weather.delay) ? this.longTime() : 1;
    // It may outlive the run of the member that it was meant for.
    this.schedule(to, steps, () => {
      if (to.up && this.connections.get(name) === connection) deliver();
    });
  }

  /** Runs an event on a host, unless the host has crashed by then. */
  private later(host: Host, steps: number, event: () => void): void {
    const { raft } = host;
    this.schedule(host, steps, () => {
      if (host.up && host.raft === raft) event();
    });
  }

  private schedule(host: Host, steps: number, event: () => void): void {
    const events = this.agenda.get(this.now + steps) ?? [];
    this.agenda.set(this.now + steps, events);
    events.push(() => {
      if (this.isPaused(host)) this.schedule(host, this.pausedUntil.get(host)! - this.now, event);
      else event();
    });
  }

  private isPaused(host: Host): boolean {
    return (this.pausedUntil.get(host) ?? 0) > this.now;
  }

  private late(): boolean {
    return this.random.chance(this.weather.lateOutput);
  }

  /** Mostly a few steps, and up to three timeouts. */
  private longTime(): number {
    return 2 + Math.floor(this.random.next() ** 3 * 3 * TIMEOUT);
  }
}

function link(from: Host, to: Host): string {
  return `${from.id}>${to.id}`;
}
