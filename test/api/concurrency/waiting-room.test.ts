import { expect, test, vi } from "vitest";
import { Line } from "../../../src/api/concurrency/line.ts";
import { WaitingRoom } from "../../../src/api/concurrency/waiting-room.ts";
import { keysUnder } from "../../../src/wire/keys.ts";
import { bytes, numbered } from "../../mvcc/rig.ts";
import { LineRig } from "./rig.ts";

/** A line whose first key, n/holder, is followed by these, each with a waiting call. */
async function lineOf(...keys: string[]) {
  const rig = new LineRig();
  const heard: string[] = [];
  const room = new WaitingRoom(rig.member, keysUnder(bytes("n")), () => heard.push("empty"));
  const wait = (key: string) =>
    room.add({
      place: rig.store.index.at(key, rig.store.revision)!,
      onTurn: (revision) => heard.push(`${key} wins at ${revision}`),
      onKeyGone: () => heard.push(`${key} is gone`),
      onError: ({ message }) => heard.push(message),
    });
  rig.put("n/holder");
  for (const key of keys) {
    rig.put(key);
    wait(key);
  }
  await rig.settle();
  const news = async () => (await rig.settle(), heard.splice(0));
  return { rig, wait, news };
}

test("a release wakes the oldest waiter alone, and an empty room stops watching", async () => {
  const { rig, news } = await lineOf("n/z", "n/a");
  expect(await news()).toEqual([]);
  rig.delete("n/holder");
  expect(await news()).toEqual(["n/z wins at 5"]);
  rig.delete("n/z");
  expect(await news()).toEqual(["empty", "n/a wins at 6"]);
  expect(rig.watchable.watchers).toBe(0);
});

test("a key that goes in the same revision as the holder gets no turn", async () => {
  const { rig, news } = await lineOf("n/i", "n/z");
  rig.delete("n/h", "n/j");
  expect(await news()).toEqual(["n/i is gone", "empty", "n/z wins at 5"]);
});

test("a turn that is over before it is noticed is not reported", async () => {
  const { rig, news } = await lineOf("n/a");
  rig.delete("n/holder");
  rig.delete("n/a");
  expect(await news()).toEqual(["empty", "n/a is gone"]);
});

test("a key that is made again goes to the back, and is not the old call's", async () => {
  const { rig, wait, news } = await lineOf("n/a", "n/b");
  rig.delete("n/a");
  rig.put("n/a");
  wait("n/a");
  rig.delete("n/holder");
  expect(await news()).toEqual(["n/a is gone", "n/b wins at 7"]);
});

test.each([false, true])(
  "keys made together stand in key order (reloaded: %s)",
  async (reloads) => {
    const { rig, wait, news } = await lineOf("n/first");
    rig.put(["n/y", "n/x"]);
    for (const key of ["n/y", "n/x"]) wait(key);
    if (reloads) await rig.replaceState(() => rig.put("n/last"));
    rig.delete("n/f", "n/i");
    expect(await news()).toEqual(["n/first is gone", `n/x wins at ${rig.store.revision}`]);
  },
);

test("waiters keep their places when a snapshot skips the history", async () => {
  const { rig, news } = await lineOf("n/d", "n/c", "n/b", "n/a");
  await rig.replaceState(() => ["n/holder", "n/c"].forEach((key) => rig.delete(key)));
  expect(await news()).toEqual(["n/d wins at 9", "n/c is gone"]);
  rig.delete("n/d");
  expect(await news()).toEqual(["n/b wins at 10"]);
});

test("with 10,000 waiters there is one watch, and a release looks at one of them", async () => {
  const keys = numbered(10_000, "n/").reverse();
  const { rig, news } = await lineOf(...keys);
  expect(rig.watchable.watchers).toBe(1);
  const looks = vi.spyOn(Line.prototype, "createRevisionOf");
  rig.delete("n/holder");
  expect(await news()).toEqual([`${keys[0]} wins at ${rig.store.revision}`]);
  expect(looks).toHaveBeenCalledOnce();
  looks.mockRestore();
});
