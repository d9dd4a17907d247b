// Each lease has an ID of its own, which clients use only once its grant is acknowledged.
import { failedWith, LEASE_NOT_FOUND, type Operation, Violation } from "./history.ts";
import type { Ledger } from "./ledger.ts";

/** Returns the earliest time at which each lease may end. */
export function checkLeases(operations: readonly Operation[], ledger: Ledger, clockDrift: number) {
  const byLease = new Map<number, Operation[]>();
  for (const operation of operations) {
    const { request } = operation;
    if (!("lease" in request) || request.lease === 0) continue;
    if (!byLease.has(request.lease)) byLease.set(request.lease, []);
    byLease.get(request.lease)!.push(operation);
  }
  const ends = new Map<number, number>();
  for (const [lease, uses] of byLease) {
    const endMs = earliestEnd(uses, clockDrift);
    ends.set(lease, endMs);
    for (const ended of uses.filter(showsEnded)) {
      if (ended.endMs! < endMs) {
        throw new Violation(`a lease ended early: it was good until ${endMs}`, ended);
      }
      const revived = uses.find((use) => use.startMs > ended.endMs! && showsAlive(use));
      if (revived) throw new Violation("a lease came back", ended, revived);
      for (const revision of [ended.reply?.revision ?? 0, ledger.lastRevision]) {
        const kept = ledger.keysAt(revision).find((pair) => pair.lease === lease);
        if (kept) throw new Violation("a key outlived its lease", ended, kept);
      }
    }
  }
  return ends;
}

function earliestEnd(uses: readonly Operation[], clockDrift: number): number {
  let promisedMs = 0;
  let revokedMs = Infinity;
  for (const { request, reply, startMs } of uses) {
    if (request.kind === "revoke") revokedMs = Math.min(revokedMs, startMs);
    if ((request.kind !== "grant" && request.kind !== "renew") || !reply?.ttl) continue;
    promisedMs = Math.max(promisedMs, startMs + (reply.ttl * 1000) / (1 + clockDrift));
  }
  return Math.min(promisedMs, revokedMs);
}

function showsEnded(use: Operation): boolean {
  return failedWith(use, LEASE_NOT_FOUND) || (use.reply !== undefined && !showsAlive(use));
}

function showsAlive({ request, reply }: Operation): boolean {
  if (!reply || request.kind === "revoke") return false;
  return reply.ttl !== (request.kind === "renew" ? 0 : -1);
}
