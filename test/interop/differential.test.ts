// The same random requests go to quorate and to etcd, and the answers must be equal.
import { expect, test } from "vitest";
import { CompareTarget, SortOrder, SortTarget } from "../../src/wire/messages.ts";
import type {
  RangeRequest,
  RequestOp,
  TxnRequest,
  WatchResponse,
} from "../../src/wire/messages.ts";
import { codecs } from "../../src/wire/schema.ts";
import type { Draft, MethodName } from "../../src/wire/schema.ts";
import { Requests } from "../mvcc/requests.ts";
import { LEASES } from "../mvcc/rig.ts";
import { ETCD, startCluster } from "../support/cluster.ts";
import { Random } from "../support/random.ts";
import { bytes } from "../support/rpc.ts";
import type { Rpc } from "../support/rpc.ts";

type Call = readonly [method: MethodName, request: object];

/** Avoids what Debian's etcd 3.4 answers differently from 3.7, or wrongly. */
class JudgedRequests extends Requests {
  /** It takes an empty `range_end` that is spelled out for one with no bound. */
  override keyRange() {
    const { key, rangeEnd } = super.keyRange();
    return Object.defineProperty({ key, rangeEnd }, "rangeEnd", {
      enumerable: rangeEnd.length > 0,
    });
  }

  /**
   * It crashes on a put that keeps part of a key which the same txn has deleted. And of two faults
   * in a txn, it reports another than 3.7 does. So a txn has one kind of risk at most.
   */
  override txn(depth = 0, touched?: Parameters<Requests["txn"]>[1]) {
    const txn = super.txn(depth, touched);
    if (depth > 0) return txn;
    const risk = this.random.pick(["revision", "lease", "absent key"]);
    const operations = leavesOf(txn);
    const deletesToTheEnd = operations.some((each) =>
      each.requestDeleteRange?.rangeEnd?.equals(bytes("\0")),
    );
    for (const { requestPut = {}, requestRange = {} } of operations) {
      if (risk !== "revision") Object.assign(requestRange, { revision: 0 });
      if (risk !== "lease") Object.assign(requestPut, { lease: 0n });
      if (risk !== "absent key" || deletesToTheEnd)
        Object.assign(requestPut, { ignoreValue: false, ignoreLease: false });
    }
    return txn;
  }

  override range(): Draft<RangeRequest> {
    const range = super.range();
    // Ties have no fixed order in etcd, and it cuts an unordered sort short.
    const isByKey = range.sortTarget === SortTarget.KEY;
    if (isByKey) return range;
    return { ...range, limit: 0, sortOrder: range.sortOrder || SortOrder.ASCEND };
  }
}

function leavesOf({ success, failure }: Draft<TxnRequest>): Draft<RequestOp>[] {
  return [...success!, ...failure!].flatMap((each) =>
    each.requestTxn ? leavesOf(each.requestTxn) : [each],
  );
}

function randomCall(random: Random, requests: Requests): Call {
  const ID = random.pick(LEASES);
  const operation = () => requests.txn().success?.find((each) => each.requestPut)?.requestPut ?? {};
  // Its branch is checked, but never taken.
  const careless = (): Draft<TxnRequest> => ({
    compare: [{ key: requests.key(), target: CompareTarget.VERSION, version: -1 }],
    success: [...requests.txn().success!, ...requests.txn().success!],
  });
  return random.pick<() => Call>([
    ...Array(6).fill((): Call => ["Put", operation()]),
    ...Array(8).fill((): Call => ["Range", requests.range()]),
    ...Array(8).fill((): Call => ["Txn", requests.txn()]),
    () => ["Txn", careless()],
    () => ["DeleteRange", { ...requests.keyRange(), prevKv: random.chance(0.5) }],
    () => ["LeaseGrant", { ID, TTL: random.pick([600, 600, 9_000_000_001]) }],
    () => (random.chance(0.3) ? ["LeaseRevoke", { ID }] : ["LeaseGrant", { ID, TTL: 900 }]),
    () => ["LeaseTimeToLive", { ID, keys: random.chance(0.5) }],
    () => ["LeaseLeases", {}],
    () =>
      random.chance(0.3)
        ? ["Compact", { revision: requests.revision(), physical: true }]
        : ["Range", requests.range()],
  ])();
}

/** Leaves out what may differ: IDs, terms, the time left, and orders that etcd does not fix. */
function comparable(answer: unknown, request: object): unknown {
  const hasTies = /"sortTarget":[1-4]/.test(JSON.stringify(request, plain));
  const dropsLease = /"keysOnly":true/.test(JSON.stringify(request, plain));
  return JSON.parse(
    JSON.stringify(answer, plain),
    function (this: Record<string, unknown>, name, value) {
      if (/^(cluster_?id|member_?id|raft_?term)$/i.test(name)) return undefined;
      if (name === "lease" && dropsLease) return undefined;
      if (name === "TTL" && "grantedTTL" in this) return Math.sign(Number(value));
      const isUnordered = name === "keys" || name === "leases" || (name === "kvs" && hasTies);
      return isUnordered && Array.isArray(value)
        ? value.map((each) => JSON.stringify(each)).sort()
        : value;
    },
  );
}

function plain(this: Record<string, unknown>, name: string, value: unknown) {
  const original = this[name];
  if (Buffer.isBuffer(original)) return original.toString("base64");
  return typeof value === "bigint" ? String(value) : value;
}

const overGrpc = (rpc: Rpc, [method, request]: Call) =>
  rpc.call(method, request as never).catch(({ code, details }) => ({ code, details }));

const PATHS: Partial<Record<MethodName, string>> = {
  Put: "kv/put",
  Range: "kv/range",
  Txn: "kv/txn",
  DeleteRange: "kv/deleterange",
  Compact: "kv/compaction",
  LeaseGrant: "lease/grant",
  LeaseRevoke: "lease/revoke",
  LeaseTimeToLive: "lease/timetolive",
  LeaseLeases: "lease/leases",
};

async function overJson(url: string, [method, request]: Call) {
  const snakeCase = (name: string) =>
    name.replace(/(?<=[a-z])[A-Z]/g, (letter) => `_${letter.toLowerCase()}`);
  const body = JSON.stringify(request, plain).replace(/"\w+":/g, snakeCase);
  const reply = await fetch(`${url}/v3/${PATHS[method]}`, { method: "POST", body });
  // etcd 3.4 answers 412 where 3.7 answers 400.
  return { status: reply.status === 412 ? 400 : reply.status, ...((await reply.json()) as object) };
}

/** Watches everything from now on, and gives the events once they reach `revision`. */
async function watchAll(rpc: Rpc) {
  const stream = rpc.stream("Watch");
  stream.send({ createRequest: { key: bytes("\0"), rangeEnd: bytes("\0"), prevKv: true } });
  await stream.next();
  const events: WatchResponse["events"] = [];
  return async (revision: number) => {
    while (Number(events.at(-1)?.kv!.modRevision ?? 1) < revision)
      events.push(...(await stream.next()).events);
    return events.splice(0, events.length - 1).concat(events);
  };
}

test.each([
  ["gRPC", 1],
  ["gRPC", 2],
  ["JSON", 3],
])("quorate answers as etcd does over %s (seed %i)", async (way, seed) => {
  const clusters = await Promise.all([
    startCluster({ size: 1 }),
    startCluster({ size: 1, command: ETCD }),
  ]);
  const onBoth = <T>(act: (rpc: Rpc, url: string, side: number) => Promise<T>) =>
    Promise.all(clusters.map((cluster, side) => act(cluster.rpc(), cluster.endpoints[0]!, side)));
  const random = new Random(seed);
  const now = { revision: 1, compactRevision: 0 };
  const requests = new JudgedRequests(random, () => now);
  const watches = await onBoth(watchAll);
  const outcomes = new Set<string>();

  for (let step = 0; step < 1500; step++) {
    const call = randomCall(random, requests);
    const [method, request] = call;
    const [ours, theirs] = await onBoth<object>((rpc, url) =>
      way === "gRPC" ? overGrpc(rpc, call) : overJson(url, call),
    );
    const story = `step ${step}: ${method} ${JSON.stringify(request, plain)}`;
    expect(comparable(ours, request), story).toEqual(comparable(theirs, request));
    outcomes.add(`${method} ${"code" in ours! ? String(ours.code) : "ok"}`);

    const [hash, theirHash] = await onBoth((rpc) => rpc.call("HashKV", {}));
    now.revision = Number(hash!.header!.revision);
    now.compactRevision = Number(hash!.compactRevision);
    expect([hash!.hash, hash!.compactRevision], `hash after ${story}`).toEqual([
      theirHash!.hash,
      theirHash!.compactRevision,
    ]);
    const [events, theirEvents] = await onBoth((_, __, side) => watches[side]!(now.revision));
    expect(events!.map(codecs.Event.encode), `events of ${story}`).toEqual(
      theirEvents!.map(codecs.Event.encode),
    );
  }
  // Every method succeeded, and most failed in some way too.
  expect(outcomes.size).toBeGreaterThanOrEqual(Object.keys(PATHS).length + 8);
});
