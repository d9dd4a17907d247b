import { expect, test } from "vitest";
import { answerFetch, fetchFacts, fetchState } from "../../src/member/fetching.ts";
import { PEER_FORMAT } from "../../src/member/greeting.ts";
import type { PeerNetwork } from "../../src/member/peer-network.ts";
import { found, toConfiguration, toRoster } from "../../src/membership/roster.ts";
import { packConfiguration } from "../../src/raft/codec.ts";
import { fuzz, packr } from "./fuzz.ts";

const peerUrls = ["http://a:2380"];
const configuration = toConfiguration(found([{ name: "a", peerUrls }], "token")[0]);
const data = Buffer.from("a stored record");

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
