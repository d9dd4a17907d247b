import { deepStrictEqual as same } from "node:assert";
import { expect, test } from "vitest";
import { listLeases, timeToLive } from "../../src/api/lease-lists.ts";
import { DEFAULT_SIZES } from "../../src/member/environment.ts";
import { State } from "../../src/member/state.ts";
import { SLICE } from "../../src/mvcc/store.ts";
import { codecs } from "../../src/wire/schema.ts";
import { bytes, finish, headers, numbered } from "../mvcc/rig.ts";
import { MemoryDatabase } from "../support/memory-database.ts";

const COUNT = SLICE * 3 + 1;
const newState = () => new State(new MemoryDatabase(), DEFAULT_SIZES, () => 0);

test("a long list of leases pauses, and shows one moment", () => {
  const state = newState();
  const ids = Array.from({ length: COUNT }, (_, i) => BigInt(i + 1));
  for (const id of ids) state.leases.grant(id, 100_000 - Number(id), 1);
  let pauses = 0;
  const response = finish(listLeases(state, headers), () =>
    state.leases.grant(BigInt(-++pauses), 1, 2),
  );
  const { header, leases } = codecs.LeaseLeasesResponse.decode(response);
  same([header?.revision, leases.map(({ ID }) => ID)], [1n, ids.toReversed()]);
  expect(pauses).toBeGreaterThan(5);
});

test("a long list of a lease's keys pauses, and shows one moment", () => {
  const state = newState();
  state.leases.grant(7n, 60, 1);
  const put = (key: string) => state.store.put(key, bytes("v"), 7n);
  for (const key of numbered(COUNT)) put(key);
  let pauses = 0;
  const response = finish(timeToLive(state, headers, 7n, true), () => put(`late${++pauses}`));
  const { ID, TTL, keys } = codecs.LeaseTimeToLiveResponse.decode(response);
  same([ID, TTL, keys.map(String), pauses], [7n, 60n, numbered(COUNT), 3]);
});
