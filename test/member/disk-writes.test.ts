import { expect, test, vi } from "vitest";
import { MiB } from "../../src/base/bytes.ts";
import { reclaim } from "../../src/member/disk-writes.ts";
import { DEFAULT_SIZES } from "../../src/member/environment.ts";
import { State } from "../../src/member/state.ts";
import { MemoryDatabase } from "../support/memory-database.ts";

test("garbage that is made during a reclaim gets another, with no further write", async () => {
  const database = new MemoryDatabase();
  const state = new State(database, DEFAULT_SIZES, () => 0);
  const reclaims = vi.spyOn(database, "reclaim").mockImplementationOnce(async () => {
    state.backend.staleBytes += 100 * MiB;
  });
  expect(await reclaim({ isStopped: false, applier: { state } }, state)).toBe(true);
  await expect.poll(() => reclaims.mock.calls.length).toBe(2);
  expect(state.backend.staleBytes).toBe(0);
});
