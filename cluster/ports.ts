import { randomInt } from "node:crypto";
import { createSocket } from "node:dgram";
import { connect, createServer } from "node:net";

export const LOOPBACK = "127.0.0.1";

export function isFree(port: number): Promise<boolean> {
  return new Promise((resolve) => {
    const server = createServer().once("error", () => resolve(false));
    server.listen(port, LOOPBACK, () => server.close(() => resolve(true)));
  });
}

export function isListening(port: number): Promise<boolean> {
  return new Promise((resolve) => {
    const socket = connect(port, LOOPBACK).once("error", () => resolve(false));
    socket.once("connect", () => socket.end(() => resolve(true)));
  });
}

/** A free port below the range that the kernel hands out, so that a restart gets it back. */
export async function reservePort(): Promise<number> {
  for (;;) {
    const port = randomInt(10_000, 32_000);
    if (await claimPort(port)) return port;
  }
}

/**
 * Keeps a free port ours until this process ends, even while its member is down. Other launchers
 * see it as taken by the UDP port of the same number.
 */
export async function claimPort(port: number): Promise<boolean> {
  const claim = createSocket("udp4").unref();
  const isClaimed = await new Promise<boolean>((resolve) => {
    claim.once("error", () => resolve(false)).bind(port, LOOPBACK, () => resolve(true));
  });
  if (isClaimed && (await isFree(port))) return true;
  claim.close();
  return false;
}
