import { expect, test } from "vitest";
import { StoreRig, finish } from "./rig.ts";

test("every revision of a long history is found, while sweeps free rows for newer ones", () => {
  const { store } = new StoreRig({ pageBytes: 256, cacheBytes: 2 ** 20 });
  const valueAt = (revision: number) => (revision % 97 === 0 ? undefined : String(revision));
  for (let round = 0; round < 6; round++) {
    for (let change = 0; change < 1500; change++) {
      const value = valueAt(store.revision + 1);
      if (value === undefined) store.delete("hot");
      else store.put("hot", Buffer.from(value), 0n);
      store.commit();
    }
    const wrong: number[] = [];
    for (let at = Math.max(2, store.compactRevision); at <= store.revision; at++) {
      const found = store.index.at("hot", at);
      if ((found && store.value(found).toString()) !== valueAt(at)) wrong.push(at);
    }
    expect(wrong).toEqual([]);
    store.compact(store.revision - 200 * round);
    finish(store.sweep());
    expect(store.timeline.length).toBe(200 * round + 1);
  }
});
