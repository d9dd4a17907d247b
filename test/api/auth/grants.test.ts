// Random users make random requests. A model that knows nothing of spans says which may pass, and
// what comes back and what changes is checked apart from that.
import { beforeAll, expect, test } from "vitest";
import { PermissionType } from "../../../src/wire/messages.ts";
import { sharedCluster } from "../../support/cluster.ts";
import { Random } from "../../support/random.ts";
import { bytes } from "../../support/rpc.ts";
import { CHEAP_HASHES, DENIED, logIn, outcome, secure } from "../../auth/rig.ts";
import type { Visitor } from "../../auth/rig.ts";

const cluster = sharedCluster({ size: 1, flags: [CHEAP_HASHES] });
let root: Visitor;
beforeAll(async () => void (root = await secure(cluster.rpc())));

const KEYS = ["\0", "a", "a\0", "aa", "b", "b/", "b/1", "b0", "c", "\xff", "\xff\xff"];
/** One key from each stretch that the bounds above can tell apart. */
const PROBES = KEYS.flatMap((key) => [key, `${key}\0`]);
const LEASES = [1, 2];
const EVERYTHING = { key: bytes("\0"), rangeEnd: bytes("\0") };
const { READ, WRITE, READWRITE } = PermissionType;

type Span = { key: Buffer; rangeEnd?: Buffer };
const text = (key?: Buffer) => key?.toString("latin1") ?? "";

function holds({ key, rangeEnd }: Span, probe: string) {
  const [start, end] = [text(key), text(rangeEnd)];
  return end === "" ? probe === start : probe >= start && (end === "\0" || probe < end);
}

class World {
  readonly random: Random;
  readonly grants: (Span & { permType: PermissionType })[] = [];
  stored = new Map<string, { modRevision: bigint; lease: bigint }>();

  constructor(seed: number) {
    this.random = new Random(seed);
  }

  span(): Span {
    const first = this.random.below(KEYS.length);
    const ends = ["", "", "\0", ...KEYS.slice(first + 1, first + 5)];
    return { key: bytes(KEYS[first]!), rangeEnd: bytes(this.random.pick(ends)) };
  }

  allows(type: PermissionType, key: string) {
    return this.grants.some(
      (each) => [type, READWRITE].includes(each.permType) && holds(each, key),
    );
  }

  covers(type: PermissionType, span: Span) {
    return PROBES.every((probe) => !holds(span, probe) || this.allows(type, probe));
  }

  coversLease(type: PermissionType, id: number) {
    return [...this.stored].every(
      ([key, { lease }]) => id === 0 || lease !== BigInt(id) || this.allows(type, key),
    );
  }

  /** Each gives a request, and whether it should be allowed. */
  range() {
    const { random } = this;
    const request = { ...this.span(), countOnly: random.chance(0.2), limit: random.below(3) };
    return [request, this.covers(READ, request)] as const;
  }

  put() {
    const { random } = this;
    const [prevKv, lease] = [random.chance(0.4), random.pick([0, 0, ...LEASES])];
    const request = { key: bytes(random.pick(KEYS)), prevKv, lease };
    const mayWrite = this.covers(WRITE, request) && this.coversLease(WRITE, lease);
    return [request, mayWrite && (!prevKv || this.covers(READ, request))] as const;
  }

  remove() {
    const request = { ...this.span(), prevKv: this.random.chance(0.4) };
    const mayRead = !request.prevKv || this.covers(READ, request);
    return [request, this.covers(WRITE, request) && mayRead] as const;
  }

  txn(depth = 0): readonly [object, boolean] {
    const { random } = this;
    const compare = random.chance(0.5) ? [{ ...this.span(), result: random.below(4) }] : [];
    let isAllowed = compare.every((each) => this.covers(READ, each));
    const branch = () =>
      Array.from({ length: random.below(2) + Number(random.chance(0.2)) }, () => {
        const makers = {
          requestRange: () => this.range(),
          requestPut: () => this.put(),
          requestDeleteRange: () => this.remove(),
          ...(depth < 2 && { requestTxn: () => this.txn(depth + 1) }),
        };
        const [field, make] = random.pick(Object.entries(makers));
        const [request, mayRun] = make();
        isAllowed &&= mayRun;
        return { [field]: request };
      });
    const request = { compare, success: branch(), failure: branch() };
    return [request, isAllowed];
  }

  request() {
    const ID = this.random.pick(LEASES);
    const watched = this.span();
    return this.random.pick([
      () => ["Range", ...this.range()],
      () => ["RangeStream", ...this.range()],
      () => ["Put", ...this.put()],
      () => ["DeleteRange", ...this.remove()],
      () => ["Txn", ...this.txn()],
      () => ["Txn", ...this.txn()],
      () => ["Watch", { createRequest: watched }, this.covers(READ, watched)],
      () => ["LeaseRevoke", { ID }, this.coversLease(WRITE, ID)],
      () => ["LeaseKeepAlive", { ID }, this.coversLease(WRITE, ID)],
      () => ["LeaseTimeToLive", { ID, keys: true }, this.coversLease(READ, ID)],
      () => ["LeaseLeases", {}, LEASES.every((each) => this.coversLease(READ, each))],
    ])() as ["Range", object, boolean];
  }

  /** Returns the keys that have changed since the last time. */
  async refresh() {
    const before = this.stored;
    const { kvs } = await root.call("Range", EVERYTHING);
    this.stored = new Map(kvs.map((kv) => [text(kv.key), kv]));
    return KEYS.filter((key) => before.get(key)?.modRevision !== this.stored.get(key)?.modRevision);
  }
}

/** In these replies, all bytes but the empty values are keys. */
function keysIn(reply: unknown): string[] {
  if (Buffer.isBuffer(reply)) return reply.length > 0 ? [text(reply)] : [];
  return typeof reply === "object" && reply !== null ? Object.values(reply).flatMap(keysIn) : [];
}

test("no reply holds a key, and no request changes one, outside the user's grants", async () => {
  const seen = { allowed: 0, denied: 0, revealed: 0, changed: 0 };
  for (let seed = 1; seed <= 25; seed++) {
    const world = new World(seed);
    const { random } = world;
    const name = `user${seed}`;
    await root.addUser(name);
    // A role for each grant, so that only their union can cover a wide range.
    for (let count = random.between(2, 9); count > 0; count--) {
      const [role, permType] = [
        `${name}.${count}`,
        random.pick([READ, WRITE, READWRITE, READWRITE]),
      ];
      const perm = { ...world.span(), permType };
      await root.call("RoleAdd", { name: role });
      await root.call("RoleGrantPermission", { name: role, perm });
      await root.call("UserGrantRole", { user: name, role });
      world.grants.push(perm);
    }
    const user = await logIn(cluster.rpc(), name);

    for (let step = 0; step < 50; step++) {
      if (step % 10 === 0) {
        await Promise.all(LEASES.map((ID) => outcome(root.call("LeaseGrant", { ID, TTL: 600 }))));
        const puts = KEYS.map((key) => ({
          key: bytes(key),
          lease: random.pick([0, 0, 0, 0, ...LEASES]),
        }));
        await root.call("Txn", { success: puts.map((requestPut) => ({ requestPut })) });
        await world.refresh();
      }
      const [method, request, isAllowed] = world.request();
      const where = `seed ${seed}, step ${step}: ${method} ${JSON.stringify(request)}`;
      const reply = user.ask(method, request);
      expect((await outcome(reply)) !== DENIED, where).toBe(isAllowed);
      const revealed = keysIn(await reply.catch(() => {}));
      const changed = await world.refresh();
      expect(
        revealed.filter((key) => !world.allows(READ, key)),
        where,
      ).toEqual([]);
      expect(
        changed.filter((key) => !world.allows(WRITE, key)),
        where,
      ).toEqual([]);
      seen[isAllowed ? "allowed" : "denied"]++;
      seen.revealed += revealed.length;
      seen.changed += changed.length;
    }
  }
  expect(Math.min(...Object.values(seen)), JSON.stringify(seen)).toBeGreaterThan(100);
});
