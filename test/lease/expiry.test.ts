import { expect, test } from "vitest";
import { ExpirySchedule } from "../../src/lease/expiry.ts";
import { EPOCH_MS } from "../../src/lease/leases.ts";
import { LeaseRig } from "./rig.ts";

function lead(rig: LeaseRig) {
  const schedule = new ExpirySchedule(rig.leases, rig.nowMs);
  const dueAt = (nowMs: number, limit = 100) =>
    schedule.takeDue((rig.nowMs = nowMs), limit).map(({ id }) => id);
  return { schedule, dueAt };
}

test("a lease falls due when its TTL has passed since its last renewal, and no sooner", () => {
  const rig = new LeaseRig();
  const { dueAt } = lead(rig);
  rig.grant(1n, 10);
  rig.grant(2n, 10);
  expect(dueAt(9999)).toEqual([]);
  rig.renew(2n);
  expect(dueAt(10_000)).toEqual([1n]);
  rig.revoke(1n);
  expect(dueAt(19_998)).toEqual([]);
  expect(dueAt(19_999)).toEqual([2n]);
});

test("a new leader goes by the time that is left", () => {
  const rig = new LeaseRig();
  rig.grant(1n, 10);
  rig.nowMs = 9000;
  const { dueAt } = lead(rig);
  expect([dueAt(9999), dueAt(10_000)]).toEqual([[], [1n]]);
});

test("an expiry that had no effect is offered again", () => {
  const rig = new LeaseRig();
  rig.grant(1n, 2);
  const { dueAt } = lead(rig);
  expect([dueAt(2000), dueAt(2010), dueAt(3000)]).toEqual([[1n], [], [1n]]);
});

test("the timer of a revoked lease does not end a new one with its ID", () => {
  const rig = new LeaseRig();
  const { dueAt } = lead(rig);
  rig.grant(1n, 2);
  rig.revoke(1n);
  rig.grant(1n, 10);
  expect([dueAt(2000), dueAt(10_000)]).toEqual([[], [1n]]);
});

test("leases that fall due together come in batches, the longest overdue first", () => {
  const rig = new LeaseRig();
  for (const ttl of [4, 2, 3]) rig.grant(BigInt(ttl), ttl);
  const { dueAt } = lead(rig);
  expect([dueAt(5000, 2), dueAt(5000, 2)]).toEqual([[2n, 3n], [4n]]);
});

test("an epoch lasts its full length from when the leader saw it begin, and needs a lease", () => {
  const rig = new LeaseRig();
  const { schedule } = lead(rig);
  expect(schedule.takeEndedEpoch(EPOCH_MS)).toBeUndefined();
  rig.grant(1n, 60);
  expect(schedule.takeEndedEpoch(EPOCH_MS)).toBe(0);
  rig.nowMs = EPOCH_MS + 700;
  rig.endEpoch();
  expect(schedule.takeEndedEpoch(EPOCH_MS + 700)).toBeUndefined();
  expect(schedule.takeEndedEpoch(2 * EPOCH_MS + 699)).toBeUndefined();
  expect(schedule.takeEndedEpoch(2 * EPOCH_MS + 700)).toBe(1);
});
