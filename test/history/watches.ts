import { covers, type Delivery, Violation, type Watch } from "./history.ts";
import type { Ledger } from "./ledger.ts";
import { find, samePair, samePairs } from "./model.ts";

/** Each delivery must hold exactly the changes since the one before: none lost, split or repeated. */
export function checkWatch(watch: Watch, ledger: Ledger): void {
  let next = watch.startRevision;
  for (const delivery of watch.deliveries) {
    const { revision, events, compactRevision, atMs } = delivery;
    const broken = (rule: string, ...more: unknown[]) =>
      new Violation(rule, { ...watch, deliveries: undefined, next }, delivery, ...more);
    if (compactRevision !== undefined) {
      if (next < compactRevision && ledger.mayBeCompacted(compactRevision, atMs)) continue;
      throw broken("a watch was canceled for a compaction that did not pass it");
    }
    if (revision < next - 1) throw broken("a watch went back");
    const due = [];
    for (let at = next; at <= revision; at++) {
      due.push(...ledger.changesAt(at).filter(({ key }) => covers(watch, key)));
    }
    const told = events.map(({ pair }) => pair);
    if (!samePairs(due, told)) throw broken("a watch lost, repeated or changed events", { due });
    if (watch.withPrevious && !hasRightPrevious(delivery, ledger)) {
      throw broken("an event has the wrong previous version");
    }
    next = revision + 1;
  }
}

function hasRightPrevious({ events, atMs }: Delivery, ledger: Ledger): boolean {
  return events.every(
    ({ pair, previous }) =>
      samePair(previous, find(ledger.keysAt(pair.mod - 1), pair.key)) ||
      (previous === undefined && ledger.mayBeCompacted(pair.mod, atMs)),
  );
}
