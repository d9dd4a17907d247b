import { createServer, connect } from "node:net";
import type { Server, Socket } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import { LOOPBACK, reservePort } from "../../cluster/ports.ts";

const ANYONE = "*";

/** A TCP proxy before each member's peer port. A blocked link goes silent but stays open. */
export class PeerProxies {
  /** How many chunks have been held back or delayed. */
  hindered = 0;
  private readonly servers: Server[] = [];
  private readonly sockets = new Set<Socket>();
  private readonly blocked = new Set<string>();
  private readonly delaysMs = new Map<string, number>();

  readonly front = async (target: string, port: number) => {
    const server = createServer({ noDelay: true }, (near) => this.join(near, target, port));
    const frontPort = await reservePort();
    await new Promise<void>((resolve) => server.listen(frontPort, LOOPBACK, resolve));
    this.servers.push(server);
    return frontPort;
  };

  /** One way only. */
  block(from: string, to: string) {
    this.blocked.add(`${from}>${to}`);
  }

  isolate(name: string) {
    this.block(name, ANYONE);
    this.block(ANYONE, name);
  }

  /** Isolates it, and closes every link, so that the others know at once. Theirs come back. */
  sever(name: string) {
    this.isolate(name);
    for (const socket of this.sockets) socket.destroy();
  }

  /** Delays all that a member sends. */
  slow(name: string, delayMs: number) {
    this.delaysMs.set(name, delayMs);
  }

  /** What was held back now arrives late, unless `dropHeld` breaks every connection first. */
  heal({ dropHeld = false } = {}) {
    if (dropHeld) for (const socket of this.sockets) socket.destroy();
    this.blocked.clear();
    this.delaysMs.clear();
  }

  close() {
    this.heal({ dropHeld: true });
    for (const server of this.servers) server.close();
  }

  private isBlocked(from: string, to: string) {
    return [`${from}>${to}`, `${from}>${ANYONE}`, `${ANYONE}>${to}`].some((link) =>
      this.blocked.has(link),
    );
  }

  private join(near: Socket, target: string, port: number) {
    const far = connect({ port, host: LOOPBACK, noDelay: true });
    let dialler = "";
    let opening = "";
    // A member gives its name in the clear with its first frame.
    const learnDialler = (chunk: Buffer) => {
      if (dialler !== "" || opening.length > 65_536) return;
      opening += chunk.toString("latin1");
      dialler = /quorate-peer\/([^;]*);/.exec(opening)?.[1] ?? "";
    };
    const forward = async (source: Socket, sink: Socket, ends: () => [string, string]) => {
      this.sockets.add(source.on("error", () => {}));
      try {
        for await (const chunk of source) {
          if (source === near) learnDialler(chunk);
          const delayMs = this.delaysMs.get(ends()[0]);
          if (delayMs !== undefined || this.isBlocked(...ends())) this.hindered++;
          if (delayMs !== undefined) await sleep(delayMs);
          while (this.isBlocked(...ends()) && !sink.destroyed) await sleep(10);
          await new Promise((written) => sink.write(chunk, written));
        }
      } catch {
        // A reset ends the connection like any other close.
      }
      while (this.isBlocked(...ends()) && !sink.destroyed) await sleep(10);
      this.sockets.delete(source);
      sink.destroy();
    };
    void forward(near, far, () => [dialler, target]);
    void forward(far, near, () => [target, dialler]);
  }
}
