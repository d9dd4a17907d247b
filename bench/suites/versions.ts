// One key with 100,000 versions.
import assert from "node:assert/strict";
import { randomInt } from "node:crypto";
import { Audience } from "../audience.ts";
import { keyAt, putRate, putsOf, readRate, revisionOf, write } from "../data.ts";
import { type Suite, duration, inParallel, times } from "../measure.ts";
import type { Site } from "../site.ts";

const key = keyAt("/hot/", 0);
const puts = putsOf("/hot/", 1, 64);
const versionsOf = (site: Site): number => site.scaled(100_000);

export const versions: Suite = {
  async setUp(site) {
    await site.start();
    await inParallel(256, versionsOf(site), (client) => write(site.line(client), puts[0]!));
  },
  workloads: {
    "get-latest": (site) => readRate(site, 64, 1, [{ key }]),
    "get-past"(site) {
      const gets = times(1000, () => ({ key, revision: 2 + randomInt(versionsOf(site)) }));
      return readRate(site, 64, 1, gets);
    },
    async "replay-a-fifth"(site) {
      const count = Math.ceil(versionsOf(site) / 5);
      const startRevision = (await revisionOf(site.line())) - count + 1;
      using audience = new Audience(site);
      const create = audience.prepare([{ key, startRevision, prevKv: true }]);
      return await duration(site, () => audience.events.expect(count, create));
    },
    put: (site) => putRate(site, 128, puts),
    async compact(site) {
      const revision = await revisionOf(site.line());
      return duration(site, async () => {
        await site.line().call("Compact", { revision, physical: true });
        await assert.rejects(site.line().call("Range", { key, revision: 2 }), /compacted/);
      });
    },
  },
};
