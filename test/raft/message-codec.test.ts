import { pack, unpack } from "msgpackr";
import { describe, expect, test } from "vitest";
import { packCheckpoint, unpackCheckpoint } from "../../src/raft/codec.ts";
import { packMessage, unpackMessage } from "../../src/raft/message-codec.ts";
import type { Message } from "../../src/raft/messages.ts";
import { Raft } from "../../src/raft/raft.ts";
import { Random } from "../support/random.ts";
import { emptyLog } from "./disk.ts";

const configuration = {
  voters: [1n, 2n ** 64n - 1n],
  learners: [3n],
  context: Buffer.from("urls"),
};
const last = { index: 2 ** 40, term: 3 };
const data = Buffer.from("x");

const SAMPLES: { [Kind in Message["kind"]]: Message & { kind: Kind } } = {
  append: {
    kind: "append",
    term: 4,
    prev: last,
    entries: [
      { index: last.index + 1, term: 3, data },
      { index: last.index + 2, term: 4, data: Buffer.alloc(0), configuration },
    ],
    commitIndex: 7,
    pledgedIndex: 8,
    round: 8,
    urgent: true,
  },
  accepted: { kind: "accepted", term: 4, index: 5, round: 6 },
  rejected: { kind: "rejected", term: 4, index: 5, hint: last, round: 6 },
  preVote: { kind: "preVote", term: 4, last },
  preVoteGranted: { kind: "preVoteGranted", term: 4 },
  vote: { kind: "vote", term: 4, last, transfer: true },
  voteGranted: { kind: "voteGranted", term: 4 },
  newerTerm: { kind: "newerTerm", term: 4 },
  campaignNow: { kind: "campaignNow", term: 4 },
  read: { kind: "read", term: 4, id: 2n ** 63n },
  readIndex: { kind: "readIndex", term: 4, id: 1n, index: 5 },
};

describe.each(Object.values(SAMPLES))("$kind", (message) => {
  test("survives msgpack", () => {
    expect(unpackMessage(unpack(pack(packMessage(message))))).toEqual(message);
  });

  test("is refused with any field missing or of the wrong type", () => {
    const fields = packMessage(message);
    for (const at of fields.keys()) {
      for (const junk of [undefined, null, "1", -1, 1.5, {}, [[]]]) {
        expect(() => unpackMessage(fields.with(at, junk))).toThrow(/^malformed Raft data/);
      }
    }
  });
});

test("unknown kinds, and entries whose terms fall or pass the leader's, are refused", () => {
  const append = (term: number) => packMessage(SAMPLES.append).with(4, [[term, data]]);
  expect(unpackMessage(append(3)).kind).toBe("append");
  for (const junk of ["append", [], [31, 1], append(2), append(5)]) {
    expect(() => unpackMessage(junk)).toThrow(/^malformed Raft data/);
  }
});

test("a checkpoint survives msgpack, unless it lists a voter twice", () => {
  const checkpoint = { ...last, configuration };
  expect(unpackCheckpoint(unpack(pack(packCheckpoint(checkpoint))))).toEqual(checkpoint);
  const twice = { ...last, configuration: { ...configuration, voters: [1n, 1n] } };
  expect(() => unpackCheckpoint(packCheckpoint(twice))).toThrow("distinct members");
});

test("no well-formed message, from anyone in any state, trips an invariant", () => {
  let stepsAsLeader = 0;
  for (let seed = 0; seed < 300; seed++) {
    const random = new Random(seed);
    const base = { index: 0, term: 0, configuration: { ...configuration, voters: [1n, 2n, 4n] } };
    const options = { id: 1n, electionTicks: 10, heartbeatTicks: 2, random: random.next };
    const raft = new Raft(options, emptyLog(base), base);
    const near = (value: number) => Math.max(0, value + random.pick([-3, -1, 0, 0, 0, 0, 0, 1]));
    const id = () => ({ index: near(raft.lastIndex), term: near(raft.inspect().log.last.term) });
    for (let step = 0; step < 300; step++) {
      const term = near(raft.term);
      const prev = id();
      const entries = [{ index: prev.index + 1, term, data }].filter(() => term >= prev.term);
      const message = {
        ...random.pick(Object.values(SAMPLES)),
        term,
        prev,
        entries,
        last: id(),
        hint: id(),
        index: near(raft.lastIndex),
        commitIndex: near(raft.commitIndex),
        pledgedIndex: near(raft.commitIndex),
      };
      if (raft.isLeader) stepsAsLeader++;
      raft.step(BigInt(random.between(1, 5)), unpackMessage(packMessage(message)));
      raft.tick();
      if (raft.takeWrite()) raft.writeFinished();
      raft.takeMessages();
      raft.takeCommitted();
      if (random.chance(0.1)) raft.trim(raft.commitIndex, { marginBytes: 0, laggardBytes: 0 });
    }
  }
  expect(stepsAsLeader).toBeGreaterThan(1000);
});
