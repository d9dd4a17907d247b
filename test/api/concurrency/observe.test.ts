import { expect, test } from "vitest";
import type { LocalClient } from "../../../src/api/concurrency/local-client.ts";
import { observeHandler } from "../../../src/api/concurrency/observe.ts";
import type { Call } from "../../../src/api/service.ts";
import { codecs } from "../../../src/wire/schema.ts";
import { bytes } from "../../mvcc/rig.ts";
import { LineRig } from "./rig.ts";

/** An observer of an election that ann leads. Its stream takes `window` messages at a time. */
async function observe(window: number) {
  const rig = new LineRig();
  rig.put("n/ann", "ann");
  const unread: string[] = [];
  const ask = (async (_, request) => rig.range(request as object)) as LocalClient;
  const conversation = observeHandler(rig.member, ask).open(
    {
      send: (message) =>
        unread.push(String(codecs.LeaderResponse.decode(message).kv!.value)) < window,
      end: (error) => void unread.push(String(error?.message)),
    },
    {} as Call,
  );
  conversation.onRequest(codecs.LeaderRequest.encode({ name: bytes("n") }));
  await rig.settle();
  const read = async () => {
    await rig.settle();
    const values = unread.splice(0);
    conversation.onDrain();
    return values;
  };
  return { rig, conversation, read };
}

/** Each of bob and cy leads for one revision, and dee never does. */
function runElection(rig: LineRig) {
  for (const name of ["bob", "dee", "cy"]) rig.put(`n/${name}`, name);
  rig.put("n/ann", "ann again");
  rig.put("n/cy", "cy, revised");
  for (const name of ["dee", "ann", "bob", "cy"]) rig.delete(`n/${name}`);
  rig.put("n/eve", "eve");
}

test("an observer hears of every leader and value, however briefly they stood", async () => {
  const { rig, conversation, read } = await observe(Infinity);
  runElection(rig);
  expect(await read()).toEqual(["ann", "ann again", "bob", "cy, revised", "eve"]);
  conversation.onClose();
  expect(rig.watchable.watchers).toBe(0);
});

test("a slow observer is sent nothing while it is backed up, and then misses nothing", async () => {
  const { rig, read } = await observe(2);
  runElection(rig);
  expect([await read(), await read(), await read(), await read()]).toEqual([
    ["ann", "ann again"],
    ["bob", "cy, revised"],
    ["eve"],
    [],
  ]);
});

test("an observer that a compaction has passed gets an error, not a gap", async () => {
  const { rig, read } = await observe(1);
  await rig.replaceState(() => runElection(rig));
  expect([await read(), await read()]).toEqual([
    ["ann"],
    ["etcdserver: mvcc: required revision has been compacted"],
  ]);
});
