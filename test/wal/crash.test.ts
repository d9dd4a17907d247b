import { isDeepStrictEqual } from "node:util";
import { expect, test } from "vitest";
import type { Ballot, Checkpoint, Entry, LogWrite, StoredLog } from "../../src/raft/types.ts";
import type { Wal } from "../../src/wal/wal.ts";
import type { Random } from "../support/random.ts";
import { at, change, rig } from "./fixtures.ts";

/** The log as Raft sees it, never trimmed. */
interface Model {
  readonly ballot: Ballot;
  readonly base: Checkpoint;
  readonly entries: readonly Entry[];
}

function after(model: Model, { ballot = model.ballot, restartAt, entries }: LogWrite): Model {
  const kept = restartAt
    ? []
    : model.entries.filter((e) => e.index < (entries[0]?.index ?? Infinity));
  return { ballot, base: restartAt ?? model.base, entries: [...kept, ...entries] };
}

function checkpoint(model: Model, index: number): Checkpoint {
  const upTo = [model.base, ...model.entries.filter((entry) => entry.index <= index)];
  const { configuration } = upTo.findLast((each) => each.configuration)!;
  return { index, term: upTo.at(-1)!.term, configuration: configuration! };
}

const lastIndex = (model: Model) => model.base.index + model.entries.length;

function randomWrite(random: Random, model: Model, settled: number): LogWrite {
  const newTerm = random.chance(0.25);
  const term = model.ballot.term + Number(newTerm);
  const configuration = () => ({ voters: [7n], learners: [], context: random.bytes(3) });
  const restartAt = random.chance(0.06)
    ? { index: settled + random.between(1, 6), term, configuration: configuration() }
    : undefined;
  const previous =
    restartAt?.index ?? random.between(newTerm ? settled : lastIndex(model), lastIndex(model));
  return change({
    ballot: newTerm ? { term, votedFor: random.pick([undefined, 7n, 8n]) } : undefined,
    restartAt,
    entries: Array.from({ length: random.below(4) }, (_, position) => ({
      index: previous + 1 + position,
      term,
      data: random.bytes(random.below(random.chance(0.05) ? 900 : 120)),
      ...(random.chance(0.15) && { configuration: configuration() }),
    })),
    commitIndex: settled,
  });
}

type Fault = "power loss" | "kill" | "failed sync" | "full disk";
const FAULTS: Fault[] = ["power loss", "kill", "failed sync", "full disk"];

/** Runs a random workload through restarts, and checks each recovery against the model. */
function story(seed: number) {
  const { random, disk, create, open, pause } = rig(seed);
  let model: Model = { ballot: { term: 1, votedFor: undefined }, base: at(0), entries: [] };
  let inFlight: LogWrite | undefined;
  let created = false;
  let settled = 0;
  let deaths = 0;
  const remembered = new Set<bigint>();

  function check(stored: StoredLog) {
    const outcomes = [model];
    if (inFlight)
      outcomes.push(after(model, change({ ballot: inFlight.ballot })), after(model, inFlight));
    const found = outcomes.find(
      (outcome) =>
        isDeepStrictEqual(stored.ballot, outcome.ballot) &&
        stored.base.index >= outcome.base.index &&
        stored.base.index <= Math.max(settled, outcome.base.index) &&
        isDeepStrictEqual(stored.base, checkpoint(outcome, stored.base.index)) &&
        isDeepStrictEqual(
          stored.entries,
          outcome.entries.slice(stored.base.index - outcome.base.index),
        ),
    );
    expect(found, `seed ${seed} recovers what was acknowledged`).toBeDefined();
    // What a start has seen counts as acknowledged: no later crash may take it back.
    acknowledge(found!);
    expect(stored.commitIndex).toBeLessThanOrEqual(settled);
  }

  function acknowledge(next: Model) {
    model = next;
    inFlight = undefined;
    settled = Math.max(settled, model.base.index);
  }

  function meddle(wal: Wal) {
    if (random.chance(0.5)) wal.trim(checkpoint(model, settled));
    if (!random.chance(0.1)) return;
    const peer = BigInt(random.below(9));
    wal.remember(peer, 1n).then(() => remembered.add(peer), expectInjected);
  }

  async function live(writes: number) {
    const deathsBefore = deaths;
    const opened = await open();
    if (created) expect(opened).toBeDefined();
    const { wal, stored } = opened ?? (await create());
    created = true;
    check(stored);
    expect([...wal.acquaintances.keys()]).toEqual(expect.arrayContaining([...remembered]));
    for (let count = 0; count < writes; count++) {
      inFlight = randomWrite(random, model, settled);
      const written = wal.write(inFlight);
      meddle(wal);
      await written;
      acknowledge(after(model, inFlight));
      if (random.chance(0.4)) settled = random.between(settled, lastIndex(model));
      if (random.chance(0.5)) await pause(random.below(8));
      // The disk holds a dead process's operations for ever, but a pause still ends.
      if (deaths !== deathsBefore) return;
    }
    await wal.close();
  }

  /** Says whether the process lasted until the step of the fault. */
  async function liveUntil(fault: Fault, step: number, writes: number): Promise<boolean> {
    await new Promise<void>((died, fail) => {
      disk.beforeStep = () => {
        if (step-- !== 0) return;
        if (fault === "failed sync") return disk.failNextSync();
        if (fault === "full disk") return void (disk.capacityBytes = disk.usedBytes);
        disk.kill();
        died();
      };
      live(writes).catch(expectInjected).then(died, fail);
    });
    deaths++;
    if (fault === "power loss") disk.losePower();
    else disk.kill();
    disk.heal();
    return step < 0;
  }

  /** One copy of the manifest must be enough whenever a start has finished. */
  async function finish() {
    disk.beforeStep = () => {};
    await live(0);
    disk.losePower();
    disk.flipBit(random.pick(["manifest-a", "manifest-b"]), 99);
    await live(2);
    await live(0);
  }

  return { random, liveUntil, finish };
}

function expectInjected(error: Error) {
  if (!/^(EIO|ENOSPC)/.test(error.message)) throw error;
}

test.for(FAULTS)("a %s at any step loses nothing that was acknowledged", async (fault) => {
  const seed = FAULTS.indexOf(fault);
  let step = 0;
  for (let struck = true; struck; step++) {
    const { liveUntil, finish } = story(seed);
    struck = await liveUntil(fault, step, 30);
    await finish();
  }
  expect(step).toBeGreaterThan(200);
});

test("faults on top of faults, during recovery too, lose nothing that was acknowledged", async () => {
  for (let seed = 0; seed < 150; seed++) {
    const { random, liveUntil, finish } = story(seed);
    for (let life = 0; life < 25; life++) {
      await liveUntil(random.pick(FAULTS), random.below(random.pick([30, 150])), random.below(15));
    }
    await finish();
  }
});
