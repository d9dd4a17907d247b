import type { WatchCreateRequest } from "../../src/wire/messages.ts";
import type { Draft } from "../../src/wire/schema.ts";
import { Audience, eventRate, fanOut } from "../audience.ts";
import { fill, inTurn, keyAt, under, valueOf, write } from "../data.ts";
import { encode } from "../line.ts";
import { type Suite, duration, times } from "../measure.ts";
import type { Site } from "../site.ts";

const distinctRanges = (site: Site, prefix: string): Draft<WatchCreateRequest>[] =>
  times(site.scaled(50_000), (at) => ({ key: keyAt(prefix, at), rangeEnd: keyAt(prefix, at + 1) }));

export const watch: Suite = {
  setUp: (site) => site.start(),
  workloads: {
    "one-watcher": (site) => fanOut(site, 1),
    "fan-out": (site) => fanOut(site, site.scaled(1000)),
    "large-events": (site) => fanOut(site, 10, { valueBytes: 64_000, prevKv: true }),
    async "mass-delete"(site) {
      // etcd's time grows with the square of this, and is minutes at 50,000.
      const keys = site.scaled(5000);
      await fill(site, "/doomed/", keys);
      using audience = new Audience(site, 3);
      await audience.watch(times(3, () => ({ ...under("/doomed/"), prevKv: true })));
      const remove = (): Promise<unknown> => site.line().call("DeleteRange", under("/doomed/"));
      return await duration(site, () => audience.events.expect(3 * keys, remove));
    },
    async "create-ranges"(site) {
      using audience = new Audience(site, 30);
      return await duration(site, audience.prepare(distinctRanges(site, "/created/")));
    },
    async "put-among-ranges"(site) {
      const ranges = distinctRanges(site, "/ranges/");
      using audience = new Audience(site, 30);
      await audience.watch(ranges);
      const puts = times(1000, (at) =>
        encode("Put", { key: inTurn(ranges, at * 7919).key, value: valueOf(256) }),
      );
      let turn = 0;
      return await eventRate(site, audience.events, 1, (client) =>
        write(site.line(client), inTurn(puts, turn++)),
      );
    },
  },
};
