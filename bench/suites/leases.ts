// Leases, and the locks and elections that rest on them.
import assert from "node:assert/strict";
import { setImmediate as nextTurn, setTimeout as sleep } from "node:timers/promises";
import { methods } from "../../src/wire/schema.ts";
import { Tally } from "../audience.ts";
import { countOf, fill, inTurn, keyAt, under } from "../data.ts";
import { type Line, encode, skim } from "../line.ts";
import { type Sample, type Suite, duration, inParallel, rate, times } from "../measure.ts";
import type { Site } from "../site.ts";

const TTL = 600;
const BRIEF_TTL = 8;
const TTL_FIELD = 3;
const COUNT_FIELD = 4;
const CONTENDERS = 16;
const name = Buffer.from("/contest");

export const leases: Suite = {
  setUp: (site) => site.start(),
  workloads: {
    grant(site) {
      const request = encode("LeaseGrant", { TTL });
      return rate(site, 128, async (client) => {
        assert.equal(skim(await site.line(client).send(request))[TTL_FIELD], TTL);
      });
    },
    async renew(site) {
      const ids = await grant(site, site.scaled(1000));
      const renewals = ids.map((ID) => encode("LeaseKeepAlive", { ID }).frame);
      const streams = times(30, (client) => {
        const tally = new Tally();
        const fail = (error = new Error("a renewal failed")): void => tally.fail(error);
        const count = (it: Buffer): void => (skim(it)[TTL_FIELD] === TTL ? tally.add(1) : fail());
        return { tally, stream: site.line(client).open(methods.LeaseKeepAlive.path, count, fail) };
      });
      return rate(site, 120, (client, turn) => {
        const { tally, stream } = inTurn(streams, client);
        return tally.expect(1, () => stream.write(inTurn(renewals, turn)));
      });
    },
    async "time-to-live"(site) {
      const requests = (await grant(site, 100)).map((ID) => encode("LeaseTimeToLive", { ID }));
      return rate(site, 64, async (client, turn) => {
        assert.ok(skim(await site.line(client).send(inTurn(requests, turn)))[TTL_FIELD]! > 0);
      });
    },
    async "revoke-many-keys"(site) {
      const [ID] = await grant(site, 1);
      await fill(site, "/leased/", site.scaled(50_000), { lease: ID });
      return duration(site, async () => {
        await site.line().call("LeaseRevoke", { ID });
        for (const line of site.lines) assert.equal(await countOf(line, "/leased/"), 0);
      });
    },
    lock: (site) =>
      handOvers(site, async (line, lease) => {
        const { key } = await line.call("Lock", { name, lease });
        return () => line.call("Unlock", { key });
      }),
    election: (site) =>
      handOvers(site, async (line, lease) => {
        const { leader } = await line.call("Campaign", { name, lease, value: name });
        return () => line.call("Resign", { leader });
      }),
    // It comes last, because it kills a member.
    "expire-together": expireTogether,
  },
};

/**
 * From the last sight of 10,000 leases' keys to the first sight of none. The leader dies just
 * before they fall due, so that its successor finds them all due at once.
 */
async function expireTogether(site: Site): Promise<Sample> {
  const ids = await grant(site, site.scaled(10_000), BRIEF_TTL);
  await inParallel(64, ids.length, (client, at) =>
    site.line(client).call("Put", { key: keyAt("/expiring/", at), lease: ids[at] }),
  );
  const { leader, followers } = await site.cluster.roles();
  site.connect(followers);
  const tally = new Tally();
  const stream = site.line().open(
    methods.LeaseKeepAlive.path,
    () => tally.add(1),
    () => {},
  );
  const renewals = Buffer.concat(ids.map((ID) => encode("LeaseKeepAlive", { ID }).frame));
  const nearlyDue = sleep(1000 * BRIEF_TTL - 200);
  await tally.expect(ids.length, () => stream.end(renewals));
  await nearlyDue;
  await leader.kill();
  const count = encode("Range", { ...under("/expiring/"), countOnly: true, serializable: true });
  let wholeAtMs: number | undefined;
  for (let left = ids.length; left > 0; await sleep(5)) {
    const askedAtMs = performance.now();
    left = skim(await site.line().send(count))[COUNT_FIELD]!;
    if (left === ids.length) wholeAtMs = askedAtMs;
  }
  assert.ok(wholeAtMs !== undefined, "some leases ended before the leader died");
  return { unit: "ms", value: performance.now() - wholeAtMs };
}

async function grant(site: Site, count: number, ttl = TTL): Promise<bigint[]> {
  const ids: bigint[] = [];
  await inParallel(64, count, async (client) => {
    ids.push((await site.line(client).call("LeaseGrant", { TTL: ttl })).ID);
  });
  return ids;
}

/** `acquire` resolves with the way to release. */
async function handOvers(
  site: Site,
  acquire: (line: Line, lease: bigint) => Promise<() => Promise<unknown>>,
): Promise<Sample> {
  const ids = await grant(site, CONTENDERS);
  let isHeld = false;
  return rate(site, CONTENDERS, async (client) => {
    const release = await acquire(site.line(client), ids[client]!);
    assert.ok(!isHeld, "there are two holders");
    isHeld = true;
    await nextTurn();
    isHeld = false;
    await release();
  });
}
