// Each connection is an open file. A member that cannot open its log or its state must stop, so
// each port gets only a share of the process's limit, and none can shut out another.
import { existsSync, readFileSync } from "node:fs";

export const FILE_SHARES = { clients: 3 / 4, peers: 1 / 32, metrics: 1 / 32 } as const;

const LIMITS = "/proc/self/limits";

/** Only Linux tells the limit cheaply. */
export function connectionsWithin(share: number): number {
  const limits = existsSync(LIMITS) ? readFileSync(LIMITS, "latin1") : "";
  return Math.floor(share * Number(/^Max open files +(\d+)/m.exec(limits)?.[1] ?? Infinity));
}
