import { once } from "node:events";
import { connect, createServer } from "node:net";
import type { AddressInfo, Socket } from "node:net";
import { onTestFinished } from "vitest";

/** A TCP relay before a client port, which a test can silence or break. */
export class Relay {
  url = "";
  dropsRequests = false;
  dropsReplies = false;
  private refuses = false;
  private readonly nearSockets = new Set<Socket>();

  static async before(target: string) {
    const relay = new Relay();
    const server = createServer({ noDelay: true }, (near) => relay.join(near, new URL(target)));
    await once(server.listen(0, "127.0.0.1"), "listening");
    relay.url = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
    onTestFinished(() => {
      server.close();
      relay.cut();
    });
    return relay;
  }

  /** Connections stay open, and nothing passes. */
  silence() {
    this.dropsRequests = this.dropsReplies = true;
  }

  /** The client's writes back up, and replies still pass. */
  stallRequests() {
    for (const socket of this.nearSockets) socket.pause();
  }

  /** Breaks the connections, and refuses new ones. */
  cut() {
    this.reset();
    this.refuses = true;
  }

  /** Breaks the connections. New ones work. */
  reset() {
    for (const socket of this.nearSockets) socket.destroy();
    this.refuses = this.dropsRequests = this.dropsReplies = false;
  }

  private join(near: Socket, target: URL) {
    if (this.refuses) return void near.destroy();
    const far = connect({ host: target.hostname, port: Number(target.port), noDelay: true });
    near.on("data", (chunk) => this.dropsRequests || far.write(chunk));
    far.on("data", (chunk) => this.dropsReplies || near.write(chunk));
    this.nearSockets.add(near);
    for (const socket of [near, far]) {
      socket.on("error", () => {});
      socket.on("close", () => {
        this.nearSockets.delete(near);
        near.destroy();
        far.destroy();
      });
    }
  }
}
