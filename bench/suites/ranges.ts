// Wide reads and writes among 100,000 keys, and what they do to other clients.
import assert from "node:assert/strict";
import { SortOrder, SortTarget } from "../../src/wire/messages.ts";
import { Audience } from "../audience.ts";
import { countOf, fill, inTurn, keyAt, pageThrough, putsOf, readRate } from "../data.ts";
import { revisionOf, under, write } from "../data.ts";
import { type Message, encode } from "../line.ts";
import { duration, latenciesDuring, latency, rate, repeatedly } from "../measure.ts";
import type { Sample, Suite, Workload } from "../measure.ts";
import type { Site } from "../site.ts";

export const PREFIX = "/keys/";
export const keysOf = (site: Site): number => site.scaled(100_000);
export const fillLarge = (site: Site): Promise<void> => fill(site, PREFIX, keysOf(site));

type Job = () => Promise<unknown>;
const ALL = under(PREFIX);
const TOP = 10;

const topTen =
  (range: Message<"Range">): Workload =>
  (site) =>
    readRate(site, 3, TOP, [{ ...ALL, limit: TOP, ...range }]);

export const ranges: Suite = {
  setUp: (site) => site.start().then(() => fillLarge(site)),
  workloads: {
    list: (site) => readRate(site, 3, keysOf(site), [ALL]),
    "keys-only": (site) => readRate(site, 3, keysOf(site), [{ ...ALL, keysOnly: true }]),
    descending: topTen({ sortOrder: SortOrder.DESCEND }),
    "sorted-by-revision": topTen({ sortTarget: SortTarget.MOD, sortOrder: SortOrder.DESCEND }),
    "sorted-by-value": topTen({ sortTarget: SortTarget.VALUE, sortOrder: SortOrder.ASCEND }),
    async filtered(site) {
      const minModRevision = (await revisionOf(site.line())) + 1;
      await fill(site, PREFIX, TOP);
      return readRate(site, 3, TOP, [{ ...ALL, minModRevision }]);
    },
    hash: (site) =>
      rate(site, 1, async () => assert.ok((await site.line().call("HashKV", {})).hash > 0)),
    async "past-pages-under-writes"(site) {
      const revision = await revisionOf(site.line());
      // New keys among the old, which the pages must neither show nor count.
      const inserted = `${keyAt(PREFIX, keysOf(site) >> 1).toString()}/`;
      const puts = putsOf(inserted, 1000);
      let sample!: Sample;
      const page = async (): Promise<void> =>
        assert.equal(await pageThrough(site.line(), PREFIX, revision), keysOf(site));
      await latenciesDuring(
        async () => (sample = await rate(site, 1, page, { unit: "keys/s", weight: keysOf(site) })),
        (turn) => write(site.line(turn), inTurn(puts, turn)),
      );
      await site.line().call("DeleteRange", under(inserted));
      return sample;
    },
    "put-during-list": (site) => putLatency(site, listing(site)),
    "watch-during-list": (site) => watchLatency(site, listing(site)),
    compact: async (site) => duration(site, await compaction(site)),
    "put-during-compact": async (site) => putLatency(site, await compaction(site)),
    "watch-during-compact": async (site) => watchLatency(site, await compaction(site)),
    "delete-all": (site) =>
      duration(site, async () => {
        assert.equal(Number((await site.line().call("DeleteRange", ALL)).deleted), keysOf(site));
        for (const line of site.lines) assert.equal(await countOf(line, PREFIX), 0);
      }),
  },
};

function listing(site: Site): Job {
  const list = encode("Range", ALL);
  return repeatedly(async () => assert.ok((await site.line().drain(list)) > 256 * keysOf(site)));
}

/** Outdates every key, and returns the job of removing the old versions. */
async function compaction(site: Site): Promise<Job> {
  await fillLarge(site);
  const revision = await revisionOf(site.line());
  return async () => {
    await site.line().call("Compact", { revision, physical: true });
    await assert.rejects(site.line().call("Range", { ...ALL, revision: 2 }), /compacted/);
  };
}

const PROBE = putsOf("/probe/", 1)[0]!;

async function putLatency(site: Site, job: Job): Promise<Sample> {
  return latency(site, job, () => write(site.line(), PROBE));
}

/** From a put on another member to its event on the busy one. */
async function watchLatency(site: Site, job: Job): Promise<Sample> {
  using audience = new Audience(site);
  await audience.watch([under("/probe/")]);
  const probe = (): Promise<void> => audience.events.expect(1, () => write(site.line(1), PROBE));
  return await latency(site, job, probe);
}
