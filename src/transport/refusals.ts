import type { Socket } from "node:net";
import type { Logger } from "../base/logger.ts";

/** A client that is refused tries again at once, so each reason is logged only this often. */
const QUIET_MS = 60_000;
const MAX_REASONS_REMEMBERED = 100;

/** Gives a function that closes a connection, and tells the log why. */
export function refuser(logger: Logger): (socket: Socket, reason: string) => void {
  const logged = new Set<string>();
  return (socket, reason) => {
    if (!logged.has(reason) && logged.size < MAX_REASONS_REMEMBERED) {
      logged.add(reason);
      setTimeout(() => logged.delete(reason), QUIET_MS).unref();
      const facts = { from: socket.remoteAddress, port: socket.localPort, reason };
      logger.warn(facts, "refused a connection");
    }
    socket.destroy();
  };
}
