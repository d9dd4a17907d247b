import type { Socket } from "node:net";
import { Duplex } from "node:stream";
import type { TLSSocket } from "node:tls";

/** Shows the first three bytes and leaves them to be read again. A silent socket is closed. */
export function peek(socket: Socket, timeoutMs: number, onStart: (start: string) => void): void {
  const timer = setTimeout(() => socket.destroy(), timeoutMs);
  socket.once("close", () => clearTimeout(timer));
  socket.on("readable", function look() {
    const start = socket.read(3) as Buffer | null;
    if (start === null) return;
    clearTimeout(timer);
    socket.off("readable", look);
    socket.unshift(start);
    onStart(start.toString("latin1"));
  });
}

export function isTls(socket: Socket): socket is TLSSocket {
  return (socket as Partial<TLSSocket>).encrypted === true;
}

/** The common name in the other end's certificate, if that was verified. */
export function commonNameOf(socket: Socket): string | undefined {
  if (!isTls(socket) || !socket.authorized) return undefined;
  // A subject may repeat the name. Go, and so etcd, takes the last.
  return [socket.getPeerCertificate()?.subject?.CN].flat().at(-1);
}

/**
 * Node's HTTP/2 stops reading while a write is blocked. Two Node processes that both send more than
 * the kernel buffers would wait for each other for good. Through this, one end's writes never block.
 */
export function neverBlocking(socket: Socket, maxUnsentBytes: number): Duplex {
  const wrapper = new Duplex({
    read: () => socket.resume(),
    writev(chunks, done) {
      socket.cork();
      for (const { chunk } of chunks) socket.write(chunk as Buffer);
      socket.uncork();
      done(socket.writableLength > maxUnsentBytes ? new Error("the peer does not read") : null);
    },
    final: (done) => socket.end(done),
    destroy(error, done) {
      socket.destroy();
      done(error);
    },
  });
  socket.on("data", (data: Buffer) => wrapper.push(data) || socket.pause());
  socket.on("error", (error) => wrapper.destroy(error));
  socket.on("close", () => wrapper.destroy());
  socket.setNoDelay();
  return wrapper;
}
