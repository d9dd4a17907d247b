// Finds a cause for each revision that no acknowledged write made. A possible cause serves once at
// most, and several may fit one revision, so this is a matching in a bipartite graph.
import { isUnknown, lockKey, type Operation, type Step, type Txn, Violation } from "./history.ts";
import type { Ledger } from "./ledger.ts";
import { deletion, effectOf, find, type Keys, samePairs } from "./model.ts";
import { isAboutKeys } from "./replies.ts";

interface Cause {
  readonly earliestMs: number;
  changes(keys: Keys, revision: number): Keys;
}

/** `leaseEnds` holds the earliest time at which each lease may end. */
export function checkCauses(
  operations: readonly Operation[],
  ledger: Ledger,
  acknowledged: ReadonlySet<number>,
  leaseEnds: ReadonlyMap<number, number>,
): void {
  const writes = new Map<string, Cause[]>();
  for (const operation of operations) {
    for (const write of possibleWrites(operation)) {
      const cause: Cause = {
        earliestMs: operation.startMs,
        changes: (keys, revision) => effectOf(write, keys, revision).changes,
      };
      for (const clue of cluesTo(write)) {
        if (!writes.has(clue)) writes.set(clue, []);
        writes.get(clue)!.push(cause);
      }
    }
  }
  const endings = new Map([...leaseEnds].map(([lease, atMs]) => [lease, ending(lease, atMs)]));

  const endingAt = (revision: number) => {
    const { key } = ledger.changesAt(revision)[0]!;
    return endings.get(find(ledger.keysAt(revision - 1), key)?.lease ?? 0);
  };
  const fits = (cause: Cause, revision: number) =>
    samePairs(cause.changes(ledger.keysAt(revision - 1), revision), ledger.changesAt(revision));
  const used = new Map<Cause, number>();
  const explain = (revision: number, tried: Set<Cause>): boolean => {
    const { key, value, version } = ledger.changesAt(revision)[0]!;
    const clues = version > 0 ? [`${key}=${value}`] : [key, RANGE];
    const causes = [endingAt(revision) ?? [], ...clues.map((clue) => writes.get(clue) ?? [])];
    return causes.flat().some((cause) => {
      if (tried.has(cause) || cause.earliestMs > ledger.knownAt(revision)) return false;
      if (!fits(cause, revision)) return false;
      tried.add(cause);
      if (used.has(cause) && !explain(used.get(cause)!, tried)) return false;
      used.set(cause, revision);
      return true;
    });
  };

  for (let revision = 2; revision <= ledger.lastRevision; revision++) {
    if (acknowledged.has(revision) || explain(revision, new Set())) continue;
    const end = endingAt(revision);
    const seenAtMs = ledger.knownAt(revision);
    const rule =
      end && fits(end, revision) && seenAtMs < end.earliestMs
        ? `a lease ended early: it was good until ${end.earliestMs}`
        : "a change has no cause, or its cause took effect twice";
    throw new Violation(rule, { revision, seenAtMs }, ledger.changesAt(revision));
  }
}

function possibleWrites(operation: Operation): (Step | Txn)[] {
  const { request, reply } = operation;
  if (request.kind === "unlock") return [{ kind: "delete", key: request.key }];
  if (request.kind !== "lock") return isAboutKeys(request) && isUnknown(operation) ? [request] : [];
  const key = lockKey(request.name, request.lease);
  const join: Step = { kind: "put", key, value: "", lease: request.lease };
  return reply ? [join] : [join, { kind: "delete", key }];
}

const RANGE = "";

/** What the first change of a revision could look like, if this write made it. */
function cluesTo(write: Step | Txn): string[] {
  if (write.kind === "txn") return [...write.success, ...write.failure].flatMap(cluesTo);
  if (write.kind === "put") return [`${write.key}=${write.value}`];
  return write.kind === "get" ? [] : [write.end === undefined ? write.key : RANGE];
}

function ending(lease: number, earliestMs: number): Cause {
  return {
    earliestMs,
    changes: (keys, revision) =>
      keys.filter((pair) => pair.lease === lease).map(({ key }) => deletion(key, revision)),
  };
}
