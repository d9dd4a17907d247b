import {
  COMPACTED,
  failedWith,
  FUTURE_REVISION,
  lockKey,
  type Operation,
  type Reply,
  type Step,
  type Txn,
  Violation,
} from "./history.ts";
import type { Ledger } from "./ledger.ts";
import { type Effect, effectOf, find, samePairs } from "./model.ts";

/** Returns the revisions that acknowledged writes made. */
export function checkReplies(operations: readonly Operation[], ledger: Ledger): Set<number> {
  const written = new Set<number>();
  for (const operation of operations) {
    const { request, reply, startMs } = operation;
    if (request.kind === "get") checkPastRead(operation, request, ledger);
    if (!reply || request.kind === "hash") continue;
    const { revision } = reply;
    const isLocal = request.kind === "get" && request.serializable;
    const known = isLocal ? 0 : ledger.knownBefore(startMs);
    if (revision < known) {
      throw new Violation(`a reply is stale: revision ${known} was known before`, operation);
    }
    if (request.kind === "lock") checkHolder(operation, request, ledger);
    if (request.kind === "unlock" && find(ledger.keysAt(revision), request.key)) {
      throw new Violation("a lock is held after its release", operation);
    }
    if (!isAboutKeys(request) || !checkEffect(operation, request, reply, ledger)) continue;
    if (revision === known || written.has(revision)) {
      throw new Violation("a write claims a revision that was taken", operation);
    }
    written.add(revision);
  }
  return written;
}

export const isAboutKeys = (request: Operation["request"]): request is Step | Txn =>
  ["get", "put", "delete", "txn"].includes(request.kind);

/** Tells whether the request made the revision in its header, or only read it. */
function checkEffect(operation: Operation, request: Step | Txn, reply: Reply, ledger: Ledger) {
  const { revision, succeeded = true, found = [] } = reply;
  const fits = (effect: Effect) =>
    effect.succeeded === succeeded &&
    effect.found.length === found.length &&
    effect.found.every((pairs, i) => samePairs(pairs, found[i]));
  const readAt = (request.kind === "get" && request.revision) || revision;
  if (readAt > revision) throw new Violation("a read saw the future", operation);
  const asRead = effectOf(request, ledger.keysAt(readAt), readAt + 1);
  if (asRead.changes.length === 0 && fits(asRead)) return false;
  const before = ledger.keysAt(revision - 1);
  const changes = ledger.changesAt(revision);
  const asWrite = effectOf(request, before, revision);
  if (changes.length > 0 && samePairs(asWrite.changes, changes) && fits(asWrite)) return true;
  throw new Violation("a reply does not fit its revision", operation, { before, changes });
}

function checkPastRead(operation: Operation, get: Step & { kind: "get" }, ledger: Ledger): void {
  const { revision = Infinity, serializable } = get;
  if (failedWith(operation, COMPACTED) && !ledger.mayBeCompacted(revision + 1, operation.endMs!)) {
    throw new Violation("a revision is gone that nobody compacted", operation);
  }
  const isPast = !serializable && revision <= ledger.knownBefore(operation.startMs);
  if (isPast && failedWith(operation, FUTURE_REVISION)) {
    throw new Violation("a reply is stale: it takes a known revision for the future", operation);
  }
}

/** The oldest key holds the lock until it is deleted, and every deletion needs a cause. */
function checkHolder(operation: Operation, lock: { name: string; lease: number }, ledger: Ledger) {
  const [holder] = ledger
    .keysAt(operation.reply!.revision)
    .filter(({ key }) => key.startsWith(`${lock.name}/`))
    .sort((a, b) => a.create - b.create);
  if (holder?.key !== lockKey(lock.name, lock.lease)) {
    throw new Violation("a lock was granted out of turn", operation, { holder });
  }
}
