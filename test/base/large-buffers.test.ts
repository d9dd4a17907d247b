import { expect, test } from "vitest";
import { borrowBuffer, returnBuffer } from "../../src/base/large-buffers.ts";

test("returned memory is lent again, to one borrower at a time", () => {
  const first = borrowBuffer(100_000);
  returnBuffer(first);
  returnBuffer(first);
  const [second, third] = [borrowBuffer(101_000), borrowBuffer(100_000)];
  expect([second.length, second.buffer === first.buffer]).toEqual([101_000, true]);
  expect(third.buffer === first.buffer).toBe(false);
});

test("memory that was not borrowed, or is far too large, is not lent", () => {
  const [foreign, huge] = [Buffer.alloc(200_000), borrowBuffer(2_000_000)];
  for (const buffer of [foreign, huge]) returnBuffer(buffer);
  const { buffer } = borrowBuffer(200_000);
  expect([buffer === foreign.buffer, buffer === huge.buffer]).toEqual([false, false]);
});
