// Whatever bytes a peer sends, the member either understands them or refuses them.
import { Packr } from "msgpackr";
import { expect } from "vitest";
import { PeerError } from "../../src/member/peer-network.ts";
import { Random } from "../support/random.ts";

const ROUNDS = 1000;
export const packr = new Packr({ useRecords: false, useBigIntExtension: true, moreTypes: true });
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
export async function fuzz<T>(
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
