// Our client against the `etcd3` package. Both talk to quorate, and the CPU time is the client's.
import assert from "node:assert/strict";
import { Etcd3 } from "etcd3";
// The built package, as users get it: tsx adds a cost to every closure in the source.
import { connect } from "quorate";
import { QUORATE } from "../../cluster/local-cluster.ts";
import { Tally, eventRate } from "../audience.ts";
import { TXN_OPS, fill, inTurn, keyAt, valueOf } from "../data.ts";
import { type Suite, rate, times } from "../measure.ts";
import type { Site } from "../site.ts";
import { ownCpuMicros } from "../usage.ts";
import { KEYS, fillSmall } from "./kv.ts";

interface Library {
  /** Gives the revision. */
  put(key: Buffer, value: Buffer): Promise<number>;
  get(key: Buffer): Promise<Buffer | null | undefined>;
  /** Gives the number of keys. */
  list(prefix: string): Promise<number>;
  watch(prefix: string, events: Tally): Promise<unknown>;
}

function ours(site: Site, endpoint: string): Library {
  const client = connect({ endpoints: endpoint });
  site.atEnd(() => client.close());
  return {
    put: async (key, value) => (await client.put(key, value)).header.revision,
    get: async (key) => (await client.get(key)).value,
    list: async (prefix) => (await client.list({ prefix })).kvs.length,
    watch(prefix, events) {
      const watch = client.watch({ prefix });
      const loop = async (): Promise<void> => {
        for await (const _ of watch) events.add(1);
      };
      loop().catch((error: Error) => events.fail(error));
      return watch.created;
    },
  };
}

function theirs(site: Site, endpoint: string): Library {
  const client = new Etcd3({ hosts: endpoint });
  site.atEnd(() => client.close());
  return {
    put: async (key, value) => Number((await client.put(key).value(value)).header.revision),
    get: (key) => client.get(key).buffer(),
    list: async (prefix) => (await client.getAll().prefix(prefix).exec()).kvs.length,
    async watch(prefix, events) {
      const watcher = await client.watch().prefix(prefix).create();
      site.atEnd(() => watcher.cancel());
      watcher.on("put", () => events.add(1)).on("error", (error) => events.fail(error));
    },
  };
}

const libraryOf = (site: Site): Library =>
  (site.side === "quorate" ? ours : theirs)(site, site.leader.clientUrl);

const keys = times(KEYS, (at) => keyAt("/small/", at));

export const client: Suite = {
  async setUp(site) {
    await site.start({ command: QUORATE });
    await fillSmall(site);
    site.cpuMicros = ownCpuMicros;
  },
  workloads: {
    put(site) {
      const [library, value] = [libraryOf(site), valueOf(256)];
      return rate(site, 64, async (_, turn) => {
        assert.ok((await library.put(inTurn(keys, turn), value)) > 1);
      });
    },
    get(site) {
      const library = libraryOf(site);
      return rate(site, 64, async (_, turn) => {
        assert.equal((await library.get(inTurn(keys, turn)))?.length, 256);
      });
    },
    list(site) {
      const library = libraryOf(site);
      return rate(site, 3, async () => assert.equal(await library.list("/small/"), KEYS));
    },
    async watch(site) {
      const [library, events, watchers] = [libraryOf(site), new Tally(), site.scaled(10)];
      await Promise.all(times(watchers, () => library.watch("/watched/", events)));
      // With single puts the client would be mostly idle, and the figure would be the server's.
      const putMany = (): Promise<void> => fill(site, "/watched/", TXN_OPS);
      return eventRate(site, events, watchers * TXN_OPS, putMany);
    },
  },
};
