import { expect, test } from "vitest";
import { EPOCH_MS } from "../../src/lease/leases.ts";
import { LeaseRig, TERM } from "./rig.ts";

test("a revoke deletes the lease's keys in key order and in one revision", () => {
  const rig = new LeaseRig();
  rig.grant(1n, 10);
  for (const key of ["c", "a", "b"]) rig.put(key, 1n);
  rig.put("plain", 0n);
  rig.revoke(1n);
  const changes = [...rig.state.store.timeline.from(6)];
  expect(changes.map(({ key, modRevision }) => `${key}@${modRevision}`)).toEqual([
    "a@6",
    "b@6",
    "c@6",
  ]);
  expect(rig.keys).toEqual(["plain"]);
});

test("revoking a lease with no keys makes no revision", () => {
  const rig = new LeaseRig();
  rig.grant(1n, 10);
  rig.revoke(1n);
  expect(rig.state.store.revision).toBe(1);
});

test("a key belongs to the lease of its last put, after a restart too", async () => {
  const rig = new LeaseRig();
  rig.grant(1n, 10);
  rig.grant(2n, 10);
  for (const key of ["moved", "freed", "stays"]) rig.put(key, 1n);
  rig.put("moved", 2n);
  rig.put("freed", 0n);
  await rig.restart();
  rig.revoke(1n);
  expect(rig.keys).toEqual(["freed", "moved"]);
});

test("an ID cannot be granted twice, and an unknown one cannot be used", () => {
  const rig = new LeaseRig();
  rig.grant(1n, 10);
  expect(() => rig.grant(1n, 20)).toThrow("lease already exists");
  expect(() => rig.revoke(2n)).toThrow("requested lease not found");
  expect(() => rig.put("key", 2n)).toThrow("requested lease not found");
  expect([rig.renew(1n), rig.renew(2n)]).toEqual([10n, 0n]);
});

test.each([1n, -1n, 2n ** 53n + 1n, 2n ** 63n - 1n, -(2n ** 63n)])(
  "lease %s keeps its ID through a restart and an expiry",
  async (id) => {
    const rig = new LeaseRig();
    const { renewedIndex } = rig.grant(id, 10);
    rig.put("key", id);
    await rig.restart();
    expect([...rig.leases.all.keys()]).toEqual([id]);
    rig.expire(id, renewedIndex);
    expect(rig.keys).toEqual([]);
  },
);

test("an expiry does nothing once a renewal, a new grant or a new term has overtaken it", () => {
  const rig = new LeaseRig();
  const granted = rig.grant(1n, 10).renewedIndex;
  rig.expire(1n, granted, TERM - 1);
  rig.renew(1n);
  const renewed = rig.index;
  rig.expire(1n, granted);
  expect(rig.leases.has(1n)).toBe(true);
  rig.revoke(1n);
  rig.grant(1n, 10);
  rig.expire(1n, renewed);
  expect(rig.leases.has(1n)).toBe(true);
});

test("an epoch is ended once, and only by the leader of the entry's term", () => {
  const rig = new LeaseRig();
  rig.endEpoch(0, TERM - 1);
  expect(rig.leases.epoch).toBe(0);
  rig.endEpoch(0);
  rig.endEpoch(0);
  expect(rig.leases.epoch).toBe(1);
});

test.each([0, 1, EPOCH_MS - 1])(
  "after a restart a lease granted %i ms into an epoch is never early, and under two epochs late",
  async (offsetMs) => {
    const rig = new LeaseRig();
    rig.nowMs = offsetMs;
    rig.grant(1n, 60);
    for (let epoch = 1; epoch <= 8; epoch++) {
      rig.nowMs = epoch * EPOCH_MS;
      rig.endEpoch();
      for (const sinceMs of [0, EPOCH_MS - 1]) {
        rig.nowMs = epoch * EPOCH_MS + sinceMs;
        await rig.restart();
        const lateMs = rig.leases.all.get(1n)!.deadlineMs - (offsetMs + 60_000);
        expect(lateMs).toBeGreaterThanOrEqual(0);
        expect(lateMs).toBeLessThan(2 * EPOCH_MS);
      }
    }
  },
);
