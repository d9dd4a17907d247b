import { expect, test } from "vitest";
import { MAX_SESSIONS_PER_USER, Sessions } from "../../src/auth/sessions.ts";
import { Backend } from "../../src/backend/backend.ts";
import { DEFAULT_SIZES } from "../../src/member/environment.ts";
import { MemoryDatabase } from "../support/memory-database.ts";

const TTL_MS = 1000;

function rig() {
  const time = { ms: 0 };
  const sessions = new Sessions(new Backend(new MemoryDatabase(), DEFAULT_SIZES), () => time.ms);
  sessions.open("d", ["ann", 1, TTL_MS, 5]);
  return { time, sessions };
}

test("a use that is too early for a renewal still leaves a whole TTL", () => {
  const { time, sessions } = rig();
  time.ms = 99;
  expect(sessions.noteUse(sessions.get("d")!)).toBe(false);
  time.ms += TTL_MS;
  expect([sessions.get("d")?.name, sessions.ended(10)]).toEqual(["ann", []]);
  time.ms++;
  expect([sessions.get("d"), sessions.ended(10)]).toEqual([undefined, [["d", 5]]]);
  sessions.close(["d", 5]);
  expect(sessions.ended(10)).toEqual([]);
});

test("many uses ask for one renewal, which voids an expiry that was already proposed", () => {
  const { time, sessions } = rig();
  time.ms = 500;
  expect([1, 2, 3].map(() => sessions.noteUse(sessions.get("d")!))).toEqual([true, false, false]);
  sessions.renew("d", 6);
  sessions.close(["d", 5]);
  time.ms += TTL_MS;
  expect(sessions.get("d")).toBeDefined();
});

test("one user's logins are bounded, and cannot lock another out", () => {
  const { sessions } = rig();
  const open = (digest: string, name: string) => sessions.open(digest, [name, 1, TTL_MS, 5]);
  for (let i = 1; i < MAX_SESSIONS_PER_USER; i++) open(String(i), "ann");
  expect(() => open("more", "ann")).toThrow("too many requests");
  open("other", "root");
  sessions.close(["d", 5]);
  open("more", "ann");
  expect(sessions.get("more")).toBeDefined();
});
