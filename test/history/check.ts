/**
 * Judges a history, whether it came from the simulator or from real processes.
 *
 * Checking linearizability usually means searching for an order. Here the store names the order
 * itself, in its revisions, so the claim only needs verifying:
 *
 * 1. Each reply is what the model gives at the revision in its header (replies.ts).
 * 2. No request lands before a revision that was known when it began (replies.ts).
 * 3. Each revision has a cause of its own: an acknowledged write, a write of unknown outcome, or
 *    the end of a lease. A write that was applied twice leaves one without (causes.ts).
 */
import { checkCauses } from "./causes.ts";
import { type History, type Operation, Violation } from "./history.ts";
import { checkLeases } from "./leases.ts";
import { Ledger } from "./ledger.ts";
import { checkReplies } from "./replies.ts";
import { checkWatch } from "./watches.ts";

export interface CheckOptions {
  /** How much faster than the clients' clock a member's may run: 0.01 is one percent. */
  readonly clockDrift?: number;
}

/** Throws a `Violation` that names the broken rule, with its evidence. */
export function checkHistory(history: History, { clockDrift = 0 }: CheckOptions = {}): void {
  const { operations, watches } = history;
  const ledger = new Ledger(history);
  for (const watch of watches) checkWatch(watch, ledger);
  const acknowledged = checkReplies(operations, ledger);
  const leaseEnds = checkLeases(operations, ledger, clockDrift);
  checkCauses(operations, ledger, acknowledged, leaseEnds);
  checkHashes(operations);
}

function checkHashes(operations: readonly Operation[]): void {
  const firsts = new Map<string, Operation>();
  for (const operation of operations) {
    const { request, reply } = operation;
    if (request.kind !== "hash" || !reply) continue;
    const extent = `${reply.compactRevision} to ${request.revision}`;
    const first = firsts.get(extent) ?? operation;
    firsts.set(extent, first);
    if (first.reply?.hash !== reply.hash) throw new Violation("hashes differ", first, operation);
  }
}
