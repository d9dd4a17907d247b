// Reads, writes and transactions on a small store.
import assert from "node:assert/strict";
import { CompareResult, CompareTarget } from "../../src/wire/messages.ts";
import { TXN_OPS, fill, inTurn, keyAt, putRate, putsOf, readRate } from "../data.ts";
import { transact, under, valueOf, write } from "../data.ts";
import { type Message, encode, skim } from "../line.ts";
import { type Sample, type Suite, rate, times } from "../measure.ts";
import type { Site } from "../site.ts";

export const KEYS = 1000;
export const gets = (serializable = false): Message<"Range">[] =>
  times(KEYS, (at) => ({ key: keyAt("/small/", at), serializable }));
export const fillSmall = (site: Site): Promise<void> => fill(site, "/small/", KEYS);

const DELETED = 2;

export const kv: Suite = {
  setUp: (site) => site.start().then(() => fillSmall(site)),
  workloads: {
    put: (site) => putRate(site, 128, putsOf("/put/", KEYS)),
    "put-serial": (site) => putRate(site, 1, putsOf("/put/", KEYS)),
    get: (site) => readRate(site, 128, 1, gets()),
    "get-serializable": (site) => readRate(site, 128, 1, gets(true)),
    "put-and-delete"(site) {
      const puts = putsOf("/brief/", 64);
      const deletes = times(64, (at) => encode("DeleteRange", { key: keyAt("/brief/", at) }));
      return rate(site, 64, async (client) => {
        await write(site.line(client), puts[client]!);
        assert.equal(skim(await site.line(client).send(deletes[client]!))[DELETED], 1);
      });
    },
    "txn-128-gets": (site) =>
      txnRate(site, (position) => ({ requestRange: { key: keyAt("/small/", position) } })),
    "txn-128-puts": (site) =>
      txnRate(site, (at) => ({ requestPut: { key: keyAt("/txn/", at), value: valueOf(256) } })),
    async "get-1mb"(site) {
      await write(site.line(), putsOf("/large/", 1, 1e6)[0]!);
      return readRate(site, 4, 1, [{ ...under("/large/"), limit: 1 }]);
    },
    "put-1mb": (site) => putRate(site, 4, putsOf("/large/", 8, 1e6)),
  },
};

type Operation = NonNullable<Message<"Txn">["success"]>[number];

/** Transactions of the largest size, each operation with a comparison of its own. */
function txnRate(site: Site, operation: (position: number) => Operation): Promise<Sample> {
  const exists = { target: CompareTarget.VERSION, result: CompareResult.GREATER, version: 0 };
  const txns = times(Math.floor(KEYS / TXN_OPS), (txn) => {
    const positions = times(TXN_OPS, (at) => txn * TXN_OPS + at);
    const compare = positions.map((at) => ({ key: keyAt("/small/", at), ...exists }));
    return encode("Txn", { compare, success: positions.map(operation) });
  });
  return rate(site, 8, (client, turn) => transact(site.line(client), inTurn(txns, turn), TXN_OPS));
}
