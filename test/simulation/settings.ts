import { DEFAULT_SIZES } from "../../src/member/environment.ts";
import type { Random } from "../support/random.ts";
import type { Settings } from "./cluster.ts";

/** Sizes are tiny, so that eviction, trimming, snapshots and back pressure are everyday events. */
export function drawSettings(random: Random): Settings {
  const marginBytes = random.pick([0, 1000, 5000, 50_000]);
  const flushBytes = random.pick([200, 2000, 100_000]);
  return {
    size: random.pick([1, 2, 3, 3, 3, 3, 4, 5]),
    clockDrift: random.pick([0, 0.01, 0.1]),
    member: {
      heartbeatMs: 40,
      electionMs: random.pick([200, 300]),
      maxLearners: 1,
      strictReconfigCheck: random.chance(0.7),
      sizes: {
        ...DEFAULT_SIZES,
        pageBytes: random.pick([100, 500, 4000]),
        cacheBytes: random.pick([0, 1000, 100_000]),
        marginBytes,
        // With none kept while a snapshot travels, a member under load would need one after another.
        laggardBytes: marginBytes + random.pick([50_000, 500_000]),
        flushBytes,
        maxUnwrittenBytes: flushBytes * random.pick([1, 8]),
        maxUnappliedBytes: random.pick([300, 100_000]),
        quotaBytes: Infinity,
        indexHeapBytes: Infinity,
        wal: {
          firstSegmentBytes: 512,
          fullSegmentBytes: random.pick([1024, 8192]),
          randomBytes: (length) => random.bytes(length),
        },
      },
    },
  };
}
