// Random requests over a few keys, so that they often meet.
import type * as wire from "../../src/wire/messages.ts";
import type { Draft } from "../../src/wire/schema.ts";
import type { Random } from "../support/random.ts";
import { covers } from "./model.ts";
import { LEASES, bytes } from "./rig.ts";

const KEYS = [
  "\0",
  "a",
  "a\0",
  "aa",
  "ab",
  "b",
  "b\xff",
  "c",
  "d",
  "e",
  "\x80",
  "\xff",
  "\xff\xff",
];

export class Requests {
  constructor(
    protected readonly random: Random,
    private readonly now: () => { revision: number; compactRevision: number },
  ) {}

  key() {
    return bytes(this.random.pick(KEYS));
  }

  keyRange() {
    const rangeEnd = this.random.pick([bytes(""), bytes("\0"), this.key(), this.key()]);
    return { key: this.key(), rangeEnd };
  }

  /** Mostly one that can be read. */
  revision() {
    const { revision, compactRevision } = this.now();
    return this.random.between(Math.max(1, compactRevision - 1), revision + 1);
  }

  value() {
    return this.random.bytes(this.random.pick([0, 1, 1, 1, 20, 130]));
  }

  range(): Draft<wire.RangeRequest> {
    const { random } = this;
    const sometimes = (chance: number) => (random.chance(chance) ? this.revision() : 0);
    return {
      ...this.keyRange(),
      limit: random.between(-1, 4),
      revision: sometimes(0.6),
      sortOrder: random.below(3),
      sortTarget: random.chance(0.5) ? 0 : random.below(5),
      serializable: random.chance(0.5),
      keysOnly: random.chance(0.2),
      countOnly: random.chance(0.2),
      minModRevision: sometimes(0.1),
      maxModRevision: sometimes(0.1),
      minCreateRevision: sometimes(0.1),
      maxCreateRevision: sometimes(0.1),
    };
  }

  compare(): Draft<wire.Compare> {
    const { random } = this;
    const operands = [
      { version: random.below(3) },
      { createRevision: this.revision() },
      { modRevision: this.revision() },
      { value: this.value() },
      { lease: random.pick([0n, ...LEASES]) },
    ];
    const target = random.below(5);
    const operand = random.chance(0.9) ? operands[target] : random.pick(operands);
    return { ...this.keyRange(), result: random.below(4), target, ...operand };
  }

  /** One that passes etcd's check for duplicate keys, which a deletion with no end escapes. */
  txn(depth = 0, touched: { key: Buffer; rangeEnd: Buffer }[] = []): Draft<wire.TxnRequest> {
    const { random } = this;
    const operation = (): Draft<wire.RequestOp> => {
      const kind = random.below(10);
      const prevKv = random.chance(0.5);
      const key = this.key();
      const range = this.keyRange();
      if (kind < 6 && !touched.some((each) => covers(each, key))) {
        touched.push({ key, rangeEnd: bytes("") });
        const value = random.chance(0.05) ? { ignoreValue: true } : { value: this.value() };
        const lease = random.chance(0.01) ? 404n : random.pick([0n, 0n, ...LEASES]);
        const leasing = random.chance(0.05) ? { ignoreLease: true } : { lease };
        return { requestPut: { key, prevKv, ...value, ...leasing } };
      }
      const isOpen = range.rangeEnd.equals(bytes("\0"));
      if (kind === 6 && (isOpen || !touched.some((each) => covers(range, each.key)))) {
        if (!isOpen) touched.push(range);
        return { requestDeleteRange: { ...range, prevKv } };
      }
      if (kind === 7 && depth < 3) return { requestTxn: this.txn(depth + 1, touched) };
      return { requestRange: this.range() };
    };
    const some = <T>(most: number, make: () => T) =>
      Array.from({ length: random.between(0, most) }, make);
    const compare = some(2, () => this.compare());
    return { compare, success: some(4, operation), failure: some(3, operation) };
  }
}
