// One connection between two members. It is the same at the end that dialled and at the other.
import type { Socket } from "node:net";
import type { Histogram } from "../../base/histogram.ts";
import { PeerError } from "../../member/peer-network.ts";
import { NO_BYTES } from "../../wire/protobuf.ts";
import type { Keepalive } from "../sockets.ts";
import { Kind, PacketReader, encodePacket } from "./packets.ts";

export interface ConnectionOptions {
  readonly maxFrameBytes: number;
  /** It is closed once more than this waits to be sent. */
  readonly maxUnsentBytes: number;
  readonly keepalive: Keepalive;
}

export interface ConnectionListener {
  /** A thrown `PeerError` closes the connection. */
  onPacket(kind: Kind, content: Buffer): void;
  onClose(reason: string): void;
}

/** Enough for a greeting or a request, and all that a stranger can make us hold. */
const MAX_OPENING_BYTES = 64 * 1024;

export class Connection {
  listener: ConnectionListener = { onPacket: () => {}, onClose: () => {} };
  roundTrips: Histogram | undefined;
  isClosed = false;

  readonly #socket: Socket;
  readonly #options: ConnectionOptions;
  readonly #reader = new PacketReader(MAX_OPENING_BYTES, (...packet) => this.#receive(...packet));
  readonly #pinger: NodeJS.Timeout;
  #pingedAtMs: number | undefined;
  /** Counted in pings and not read from a clock, so that a stall of our own blames no peer. */
  #silentMs = 0;
  #onRoom = (): void => {};

  constructor(socket: Socket, options: ConnectionOptions) {
    this.#socket = socket;
    this.#options = options;
    this.#pinger = setInterval(() => this.#ping(), options.keepalive.intervalMs);
    socket.on("data", (chunk: Buffer) => this.#read(chunk));
    socket.on("drain", () => this.#onRoom());
    socket.on("error", (error) => this.close(error.message));
    for (const event of ["end", "close"]) socket.on(event, () => this.close("the peer hung up"));
  }

  /** Lets the other end send frames of full size. */
  trust(): void {
    this.#reader.maxContentBytes = this.#options.maxFrameBytes;
  }

  /** Copies the content at once. */
  send(kind: Kind, content: Buffer): void {
    const socket = this.#socket;
    const { maxUnsentBytes } = this.#options;
    if (socket.destroyed) return;
    socket.write(encodePacket(kind, content));
    // The listener hears of this later: it does not expect to in the middle of a send.
    if (socket.writableLength > maxUnsentBytes) socket.destroy(new Error("the peer fell behind"));
  }

  /** Resolves once the peer has taken what was sent, or never will. */
  async room(): Promise<void> {
    if (!this.isClosed && this.#socket.writableNeedDrain) {
      await new Promise<void>((resolve) => (this.#onRoom = resolve));
    }
  }

  pause(): void {
    this.#socket.pause();
  }

  resume(): void {
    this.#socket.resume();
  }

  /** Closes it at once, whatever is unsent. */
  close(reason: string): void {
    if (this.isClosed) return;
    this.isClosed = true;
    clearInterval(this.#pinger);
    this.#socket.destroy();
    this.#onRoom();
    this.listener.onClose(reason);
  }

  #read(chunk: Buffer): void {
    this.#silentMs = 0;
    try {
      this.#reader.read(chunk);
    } catch (error) {
      if (!(error instanceof PeerError)) throw error;
      this.close(error.message);
    }
  }

  #receive(kind: Kind, content: Buffer): void {
    if (this.isClosed) return;
    if (kind === Kind.Ping) {
      // A peer that does not read must not make answers pile up.
      if (!this.#socket.writableNeedDrain) this.send(Kind.Pong, NO_BYTES);
    } else if (kind === Kind.Pong) {
      if (this.#pingedAtMs !== undefined) this.roundTrips?.observe(sinceMs(this.#pingedAtMs));
      this.#pingedAtMs = undefined;
    } else {
      this.listener.onPacket(kind, content);
    }
  }

  #ping(): void {
    const { intervalMs, timeoutMs } = this.#options.keepalive;
    if (this.#silentMs >= timeoutMs) return this.close("the peer has gone silent");
    if (!this.#socket.isPaused()) this.#silentMs += intervalMs;
    this.#pingedAtMs = performance.now();
    this.send(Kind.Ping, NO_BYTES);
  }
}

const sinceMs = (startMs: number): number => performance.now() - startMs;

/** A listener for a stage at which nothing but frames may come. */
export function onFrames(
  onFrame: (frame: Buffer) => void,
  onClose: (reason: string) => void,
): ConnectionListener {
  const onPacket = (kind: Kind, content: Buffer): void => {
    if (kind !== Kind.Frame) throw new PeerError("the peer sent a malformed message");
    onFrame(content);
  };
  return { onPacket, onClose };
}
