// The answers about leases that can run to a million items, and so are built in slices.
import type { Work } from "../base/work.ts";
import type { State } from "../member/state.ts";
import { Ranking } from "../mvcc/ranking.ts";
import { SLICE } from "../mvcc/store.ts";
import type { Headers } from "../wire/header.ts";
import { keyBytes } from "../wire/keys.ts";
import { codecs } from "../wire/schema.ts";

export function* timeToLive(
  { store, leases }: State,
  headers: Headers,
  ID: bigint,
  withKeys: boolean,
): Work<Buffer> {
  const response = codecs.LeaseTimeToLiveResponse;
  const header = headers.at(store.revision);
  const lease = leases.all.get(ID);
  if (lease === undefined) return response.encode({ header, ID, TTL: -1 });
  const TTL = Math.floor(leases.remainingMs(lease) / 1000);
  const head = response.encode({ header, ID, TTL, grantedTTL: lease.ttlSeconds });
  const keys = withKeys ? [...leases.keysOf(ID)] : [];
  return yield* withList(head, keys, (some) => response.encode({ keys: some.map(keyBytes) }));
}

/** Soonest to end first. */
export function* listLeases({ store, leases }: State, headers: Headers): Work<Buffer> {
  const response = codecs.LeaseLeasesResponse;
  const head = response.encode({ header: headers.at(store.revision) });
  const ranking = new Ranking<bigint>(Infinity, false);
  for (const [position, { id, deadlineMs }] of [...leases.all.values()].entries()) {
    ranking.add(id, deadlineMs);
    if ((position + 1) % SLICE === 0) yield;
  }
  const ids = yield* ranking.finish();
  return yield* withList(head, ids, (some) =>
    response.encode({ leases: some.map((ID) => ({ ID })) }),
  );
}

/** Protobuf messages that are joined end to end read as one, with their lists joined. */
function* withList<Item>(
  head: Buffer,
  items: readonly Item[],
  encode: (some: Item[]) => Buffer,
): Work<Buffer> {
  const parts = [head];
  for (let from = 0; from < items.length; from += SLICE) {
    if (from > 0) yield;
    parts.push(encode(items.slice(from, from + SLICE)));
  }
  return Buffer.concat(parts);
}
