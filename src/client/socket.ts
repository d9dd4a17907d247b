import { connect as connectTcp, isIP } from "node:net";
import type { Socket } from "node:net";
import { Duplex } from "node:stream";
import { connect as connectTls } from "node:tls";
import type { ConnectionOptions } from "node:tls";
import { hostOf, portOf } from "../base/urls.ts";

export function dial(url: URL, tls: ConnectionOptions | undefined): Socket {
  const [host, port] = [hostOf(url), portOf(url)];
  if (url.protocol === "http:") return connectTcp({ host, port });
  const name = isIP(host) === 0 ? { servername: host } : {};
  return connectTls({ ...name, ...tls, host, port, ALPNProtocols: ["h2"] });
}

/**
 * Node's HTTP/2 stops reading while a write is blocked. A client that sends large values to a
 * quorate member, while the member sends it others, would wait with the member for good. Through
 * this, the client's writes never block. HTTP/2's flow control still bounds what is unsent.
 */
export function neverBlocking(socket: Socket): Duplex {
  const front = new Duplex({
    read: () => socket.resume(),
    writev(writes, done) {
      socket.write(Buffer.concat(writes.map(({ chunk }) => chunk as Buffer)));
      done();
    },
  });
  socket.setNoDelay().on("data", (chunk: Buffer) => front.push(chunk) || socket.pause());
  socket.on("error", (error) => front.destroy(error)).on("close", () => front.destroy());
  return front;
}
