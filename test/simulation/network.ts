// The wires between members: links that carry frames, and fetches on connections of their own.
import { PeerError } from "../../src/member/peer-network.ts";
import type { PeerAddress, PeerHost, PeerNetwork } from "../../src/member/peer-network.ts";
import type { MemberId } from "../../src/raft/types.ts";
import type { Random } from "../support/random.ts";
import type { Process, Scheduler } from "./scheduler.ts";

/** The shares are of all frames. */
export interface Weather {
  readonly latencyMs: number;
  readonly dropped: number;
  readonly repeated: number;
  /** These are held up for as long as `lateMs`, and others pass them. */
  readonly late: number;
  readonly lateMs: number;
}

export const CALM: Weather = { latencyMs: 1, dropped: 0, repeated: 0, late: 0, lateMs: 0 };

const REDIAL_MS = 60;
const FETCH_STALL_MS = 400;

export class Network {
  weather = CALM;
  /** By URL. */
  readonly ports = new Map<string, Port>();
  /** Sees each frame that is sent. It may return a delay of its own, or Infinity to drop it. */
  intercept: ((from: string, to: string, frame: Buffer) => number | undefined) | undefined;
  private readonly cuts = new Set<string>();

  constructor(
    readonly scheduler: Scheduler,
    readonly random: Random,
  ) {}

  /** In this direction only, and silently. */
  cut(from: string, to: string): void {
    this.cuts.add(`${from}>${to}`);
  }

  heal(): void {
    this.cuts.clear();
  }

  isCut(from: string, to: string): boolean {
    return this.cuts.size > 0 && this.cuts.has(`${from}>${to}`);
  }

  arrivalMs(): number {
    return this.scheduler.nowMs + (0.1 + this.random.next()) * this.weather.latencyMs;
  }
}

/** One end of a connection. */
class End {
  other!: End;
  /** Set once the greetings are done, until it closes. */
  peer: MemberId | undefined;
  lastArrivalMs = 0;

  constructor(
    readonly port: Port,
    readonly wasDialledIn: boolean,
  ) {}
}

/** The network as one run of one member sees it. Like the real one, it may hold two links a peer. */
export class Port implements PeerNetwork {
  framesReceived = 0;
  private host: PeerHost | undefined;
  private peers: readonly PeerAddress[] = [];
  private readonly links = new Map<MemberId, End[]>();

  constructor(
    private readonly network: Network,
    private readonly url: string,
    private readonly process: Process,
  ) {}

  start(host: PeerHost): void {
    this.host = host;
    this.network.ports.set(this.url, this);
    this.process.after(1, this.dialAll);
  }

  setPeers(peers: readonly PeerAddress[]): void {
    const dropped = this.peers.filter(({ id }) => !peers.some((peer) => peer.id === id));
    this.peers = peers;
    for (const { id } of dropped) this.process.soon(() => this.disconnect(id));
  }

  send(to: MemberId, frame: Buffer): void {
    const end = this.links.get(to)?.[0];
    if (!end) return;
    const { network } = this;
    const { weather, random, scheduler } = network;
    const { port } = end.other;
    const copy = Buffer.from(frame);
    const arrive = () => port.receive(end.other, copy);
    scheduler.note(frame.length);
    const delayMs =
      network.intercept?.(this.url, port.url, copy) ??
      (random.chance(weather.late) ? random.next() * weather.lateMs : undefined);
    if (delayMs === Infinity || random.chance(weather.dropped)) return;
    if (delayMs === undefined) this.carryInOrder(end, arrive);
    else this.carry(port, arrive, scheduler.nowMs + delayMs);
    if (random.chance(weather.repeated)) {
      this.carry(port, arrive, network.arrivalMs() + random.next() * weather.lateMs);
    }
  }

  async *fetch([url]: readonly string[], request: Buffer): AsyncIterable<Buffer> {
    const server = this.network.ports.get(url ?? "");
    if (!server?.process.isAlive) throw new PeerError("connection refused");
    const chunks = server.host!.serve(Buffer.from(request))[Symbol.asyncIterator]();
    try {
      for (;;) {
        const { done, value } = await this.ask(server, () => chunks.next());
        if (done) return;
        yield Buffer.from(value);
      }
    } finally {
      server.process.soon(() => void chunks.return?.());
    }
  }

  /** As when a connection is reset: both ends hear of it. */
  disconnect(peer: MemberId): void {
    const ends = this.links.get(peer);
    if (!ends) return;
    this.links.delete(peer);
    for (const end of ends) this.hangUp(end);
    this.host!.onClosed(peer);
  }

  /** The system closes the connections of a process that has ended. */
  hangUpAll(): void {
    for (const ends of this.links.values()) for (const end of ends) this.hangUp(end);
  }

  private readonly dialAll = (): void => {
    this.process.after(REDIAL_MS * (0.5 + this.network.random.next()), this.dialAll);
    for (const { id, peerUrls } of this.peers) {
      const server = this.network.ports.get(peerUrls[0]!);
      if (server?.process.isAlive && !this.links.has(id)) this.dial(id, server);
    }
  };

  private dial(peer: MemberId, server: Port): void {
    const [near, far] = [new End(this, false), new End(server, true)];
    [near.other, far.other] = [far, near];
    const greeting = Buffer.from(this.host!.greet(peer));
    this.carryInOrder(near, () => {
      const answer = server.host!.answerGreeting(greeting);
      const reply = Buffer.from(answer.reply);
      server.carryInOrder(far, () => {
        if (this.host!.acceptReply(peer, reply)) this.adopt(peer, near);
        else this.hangUp(near);
      });
      if (answer.peer !== undefined) server.adopt(answer.peer, far);
    });
  }

  private adopt(peer: MemberId, end: End): void {
    const isAgain = end.wasDialledIn && this.links.get(peer)?.some((it) => it.wasDialledIn);
    if (isAgain) this.disconnect(peer);
    const ends = [...(this.links.get(peer) ?? []), end];
    this.links.set(peer, ends);
    end.peer = peer;
    if (ends.length === 1) this.host!.onConnected(peer);
  }

  receive(end: End, frame: Buffer): void {
    if (end.peer === undefined) return this.hangUp(end);
    try {
      this.framesReceived++;
      this.host!.onFrame(end.peer, frame);
    } catch (error) {
      if (!(error instanceof PeerError)) throw error;
      this.disconnect(end.peer);
    }
  }

  private hangUp(end: End): void {
    const { other } = end;
    end.peer = undefined;
    this.carryInOrder(end, () => other.peer !== undefined && other.port.disconnect(other.peer));
  }

  private carryInOrder(from: End, arrive: () => void): void {
    const to = from.other;
    // A machine that has restarted resets the connections of its earlier self.
    const successor = to.port.process.isAlive ? undefined : this.network.ports.get(to.port.url);
    if (successor?.process.isAlive && from.peer !== undefined) {
      successor.carry(this, () => from.peer !== undefined && this.disconnect(from.peer));
    }
    to.lastArrivalMs = Math.max(to.lastArrivalMs, this.network.arrivalMs());
    this.carry(to.port, arrive, to.lastArrivalMs);
  }

  private carry(to: Port, arrive: () => void, atMs = this.network.arrivalMs()): void {
    if (!this.network.isCut(this.url, to.url)) to.process.at(atMs, arrive);
  }

  private ask<T>(server: Port, job: () => Promise<T>): Promise<T> {
    return new Promise<T>((resolve, reject) => {
      const cancel = this.process.after(FETCH_STALL_MS, () => reject(new PeerError("it stalled")));
      const reply = (settle: () => void) =>
        server.carry(this, () => {
          cancel();
          settle();
        });
      const onError = (error: unknown) =>
        error instanceof PeerError
          ? reply(() => reject(error))
          : this.network.scheduler.fail(error);
      this.carry(server, () => void job().then((value) => reply(() => resolve(value)), onError));
    });
  }
}
