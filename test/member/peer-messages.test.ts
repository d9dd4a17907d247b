import { expect, test } from "vitest";
import { OperatorError } from "../../src/base/operator-error.ts";
import { CommandKind, decodeBatch, encodeBatch } from "../../src/member/entries.ts";
import { decodeFrame, encodeFrames, type PeerMessage } from "../../src/member/peer-messages.ts";
import { found, toConfiguration, toRoster } from "../../src/membership/roster.ts";
import { fuzz } from "./fuzz.ts";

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
