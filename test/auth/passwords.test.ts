import bcrypt from "bcrypt";
import { expect, test, vi } from "vitest";
import { MAX_WAITING_HASHES, Passwords } from "../../src/auth/passwords.ts";
import { outcome } from "./rig.ts";

test("a crowd with one password costs a few hashes, and a wrong one always costs its own", async () => {
  const passwords = new Passwords(4);
  const hash = await passwords.hash("right");
  const compare = vi.spyOn(bcrypt, "compare");
  const crowd = await Promise.all(
    Array.from({ length: 100 }, () => passwords.matches("right", hash)),
  );
  expect(new Set(crowd)).toEqual(new Set([true]));
  expect(compare.mock.calls.length).toBeLessThanOrEqual(3);
  compare.mockClear();
  expect([await passwords.matches("wrong", hash), await passwords.matches("wrong", hash)]).toEqual([
    false,
    false,
  ]);
  expect(compare).toHaveBeenCalledTimes(2);
});

test("with the queue full, the right password is refused like any other", async () => {
  const passwords = new Passwords(4);
  const hash = await passwords.hash("right");
  await passwords.matches("right", hash);
  const flood = Array.from({ length: MAX_WAITING_HASHES + 10 }, () =>
    outcome(passwords.matches("wrong", hash)),
  );
  expect(await outcome(passwords.matches("right", hash))).toBe("etcdserver: too many requests");
  await Promise.all(flood);
  expect(await passwords.matches("right", hash)).toBe(true);
});

test("hashes are written as etcd's are, and read in each version", async () => {
  const passwords = new Passwords(5);
  const hash = await passwords.hash("pä\0ss");
  expect(hash).toMatch(/^\$2a\$05\$/);
  for (const version of ["$2a$", "$2b$", "$2y$"]) {
    const spelled = hash.replace("$2a$", () => version);
    expect(await passwords.matches("pä\0other", spelled)).toBe(false);
    expect(await passwords.matches("pä\0ss", spelled)).toBe(true);
  }
});

test("a long password from an older etcd still logs in", async () => {
  const long = "0123456789".repeat(30);
  expect(await new Passwords(4).matches(long, await bcrypt.hash(long, 4))).toBe(true);
});
