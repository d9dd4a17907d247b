import { expect, test } from "vitest";
import { Greeter } from "../../src/member/greeting.ts";
import type { Wal } from "../../src/wal/wal.ts";
import { fuzz } from "./fuzz.ts";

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
