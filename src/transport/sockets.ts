import type { Socket } from "node:net";
import type { TLSSocket } from "node:tls";

/** A connection is pinged every `intervalMs`, and closed if the answer takes `timeoutMs`. */
export interface Keepalive {
  readonly intervalMs: number;
  readonly timeoutMs: number;
}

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
