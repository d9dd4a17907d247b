// Whatever bytes a peer sends, the member either understands them or refuses them.
import { Packr } from "msgpackr";
import { expect, test } from "vitest";
import { OperatorError } from "../../src/base/operator-error.ts";
import { CommandKind, decodeBatch, encodeBatch } from "../../src/member/entries.ts";
import { answerFetch, fetchFacts, fetchState } from "../../src/member/fetching.ts";
import { Greeter, PEER_FORMAT } from "../../src/member/greeting.ts";
import { decodeFrame, encodeFrames, type PeerMessage } from "../../src/member/peer-messages.ts";
import { PeerError, type PeerNetwork } from "../../src/member/peer-network.ts";
import { found, toConfiguration, toRoster } from "../../src/membership/roster.ts";
import { packConfiguration } from "../../src/raft/codec.ts";
import type { Wal } from "../../src/wal/wal.ts";
import { Random } from "../support/random.ts";

const ROUNDS = 1000;
const packr = new Packr({ useRecords: false, useBigIntExtension: true, moreTypes: true });
const NUMBERS = [0, 1, -1, 0.5, NaN, 2 ** 53, 0n, -1n, 2n ** 64n - 1n, 2n ** 64n];
const JUNK = [...NUMBERS, undefined, null, true, "", "x", [], [[]], {}, /x/, Buffer.of(0xc1)];

function withJunk(value: unknown, random: Random): unknown {
  if (!Array.isArray(value) || value.length === 0 || random.chance(0.1)) return random.pick(JUNK);
  const at = random.below(value.length);
  return value.with(at, withJunk(value[at], random));
}

/** Near misses reach further into a parser than noise does. */
function spoiled(sample: Buffer, random: Random): Buffer {
  if (random.chance(0.5)) return Buffer.from(packr.pack(withJunk(packr.unpack(sample), random)));
  const at = random.below(sample.length);
  const rest = sample.subarray(random.pick([at, at + 1, at + 1, sample.length]));
  return Buffer.concat([sample.subarray(0, at), random.bytes(random.below(3)), rest]);
}

/** `parse` gives undefined for a refusal. Both outcomes must occur, or the test is too weak. */
async function fuzz<T>(
  samples: Buffer[],
  parse: (bytes: Buffer) => T | undefined | Promise<T | undefined>,
  use: (parsed: T) => void = () => {},
) {
  const random = new Random(1);
  let understood = 0;
  for (let round = 0; round < ROUNDS * samples.length; round++) {
    const bytes = spoiled(random.pick(samples), random);
    let parsed: T | undefined;
    try {
      parsed = await parse(bytes);
    } catch (error) {
      expect(error, bytes.toString("hex")).toBeInstanceOf(PeerError);
    }
    if (parsed === undefined) continue;
    understood++;
    use(parsed);
  }
  expect(understood).toBeGreaterThan(10);
  expect(understood).toBeLessThan(ROUNDS * samples.length * 0.8);
}

const peerUrls = ["http://a:2380"];
const configuration = toConfiguration(found([{ name: "a", peerUrls }], "token")[0]);
const id = { session: 5n, sequence: 6 };
const caller = { name: "user", loginRevision: 3 };
const batchOf = (kind: number) =>
  encodeBatch({ ...id, commands: [{ kind, request: Buffer.from("request"), caller }] });
const data = batchOf(CommandKind.Put);
const prev = { index: 3, term: 1 };
const entries = [{ index: 4, term: 2, data, configuration }];
const change = { kind: "add", id: 9n, peerUrls, isLearner: true } as const;
const propose = { kind: "propose", term: 2, ...id, data, change } as const;

const MESSAGES: PeerMessage[] = [
  {
    kind: "append",
    term: 2,
    prev,
    entries,
    commitIndex: 3,
    pledgedIndex: 4,
    round: 1,
    urgent: true,
  },
  { kind: "read", term: 2, id: 7n },
  propose,
  { kind: "refuse", ...id, error: undefined },
  { kind: "fetchState", term: 2, index: 3, peerUrls },
  { kind: "stateFetched", ok: true },
  { kind: "askDigest", index: 3 },
  { kind: "digest", index: 3, digest: 4 },
];

const framesOf = (messages: PeerMessage[]) => {
  const frames: Buffer[] = [];
  encodeFrames(messages, (frame) => frames.push(Buffer.from(frame)));
  return frames;
};

test("a frame is refused, or all of it can be used and passed on", () =>
  fuzz(
    MESSAGES.map((message) => framesOf([message])[0]!),
    decodeFrame,
    (messages) => {
      expect(framesOf(messages).flatMap(decodeFrame)).toHaveLength(messages.length);
      for (const message of messages) {
        if (message.kind === "propose") decodeBatch(message.data);
        if (message.kind !== "append") continue;
        for (const entry of message.entries) if (entry.configuration) toRoster(entry.configuration);
      }
    },
  ));

test("a proposed batch is refused, or it can be applied under the ID that it came with", () =>
  fuzz(
    [data],
    (bytes) => decodeFrame(framesOf([{ ...propose, data: bytes }])[0]!) && bytes,
    (bytes) => expect(decodeBatch(bytes)).toMatchObject(id),
  ));

test("a command from a newer release asks for an upgrade", () => {
  expect(() => decodeBatch(batchOf(99))).toThrow(OperatorError);
  expect(() => decodeBatch(batchOf(99))).toThrow("upgrade quorate");
});

test("every greeting gets a reply, and every reply a verdict", async () => {
  const ignore = () => {};
  const greeterOf = (memberId: bigint) =>
    new Greeter({
      wal: {
        identity: { clusterId: 1n, origin: "", memberId, incarnation: 2n },
        acquaintances: new Map(),
        remember: async () => {},
      } as unknown as Wal,
      logger: { debug: ignore, info: ignore, warn: ignore, error: ignore },
      isStopped: () => false,
      isRemoved: () => false,
      onRemoved: () => expect.unreachable(),
      fail: () => expect.unreachable(),
    });
  const [samples, greeter] = [[Buffer.from(greeterOf(3n).greet(4n))], greeterOf(4n)];
  await fuzz(samples, (bytes) => greeter.answer(bytes).peer);
  await fuzz(samples, (bytes) => greeter.acceptReply(3n, bytes) || undefined);
});

async function all<T>(items: AsyncIterable<T>) {
  const list: T[] = [];
  for await (const item of items) list.push(item);
  return list;
}

async function* just<T>(item: T) {
  yield item;
}

test("a fetch is refused or answered", () =>
  fuzz([packr.pack([PEER_FORMAT, 2, 1n, 3])], (bytes) =>
    all(
      answerFetch(bytes, {
        clusterId: 1n,
        facts: () => ({ clusterId: 1n, origin: "", configuration }),
        exportState: () => just([[data, data] as const]),
      }),
    ),
  ));

test("the answer to a fetch is refused, or it can be used", async () => {
  const answering = (bytes: Buffer) => ({ fetch: () => just(bytes) }) as unknown as PeerNetwork;
  await fuzz(
    [packr.pack([1n, "", packConfiguration(configuration)])],
    (bytes) => fetchFacts(answering(bytes), peerUrls),
    (facts) => {
      expect(facts.clusterId).toBeLessThan(2n ** 64n);
      toRoster(facts.configuration);
    },
  );
  await fuzz(
    [packr.pack([[data, data]])],
    (bytes) => all(fetchState(answering(bytes), peerUrls, 1n, 0)),
    (chunks) => expect(chunks.flat(2).every((each) => Buffer.isBuffer(each))).toBe(true),
  );
});
