// The store and its watchers against a naive model, under random requests, compactions, sweeps,
// reloads and readers of every speed. MODEL_SEEDS=5000 runs it for longer.
import { deepStrictEqual as same, ok } from "node:assert";
import { expect, test } from "vitest";
import { hashHistory } from "../../src/mvcc/hash.ts";
import { EtcdError } from "../../src/wire/errors.ts";
import type { WatchCreateRequest, WatchResponse } from "../../src/wire/messages.ts";
import { codecs } from "../../src/wire/schema.ts";
import { Model, covers } from "../mvcc/model.ts";
import { Requests } from "../mvcc/requests.ts";
import { finish } from "../mvcc/rig.ts";
import { Random } from "../support/random.ts";
import { PROGRESS_INTERVAL_MS, WatchRig } from "./rig.ts";
import type { FakeClient } from "./rig.ts";

const SEEDS = Number(process.env.MODEL_SEEDS ?? 60);
const seen = {
  events: 0,
  lostPrevious: 0,
  compacted: 0,
  progress: 0,
  notices: 0,
  slow: 0,
  rests: 0,
};

interface Watch {
  readonly request: WatchCreateRequest;
  /** The next revision that the client needs. */
  next: number;
  /** It began at the present and its stream never pushes back, so it may lose nothing. */
  isPrompt: boolean;
}

/** Checks each response on a stream at the moment that it is sent. */
class Auditor {
  readonly watches = new Map<bigint, Watch>();
  readonly creates: WatchCreateRequest[] = [];
  readonly cancels = new Set<bigint>();
  unansweredProgress = 0;

  constructor(
    readonly client: FakeClient,
    private readonly model: Model,
  ) {
    client.onResponse = (response) => this.check(codecs.WatchResponse.decode(response));
  }

  private check(response: WatchResponse) {
    const revision = Number(response.header?.revision);
    ok(revision <= this.model.revision);
    if (response.created) return this.checkCreated(response);
    if (response.watchId === -1n) {
      seen.progress++;
      ok(--this.unansweredProgress >= 0, "progress was asked for");
      return this.watches.forEach((watch) => this.checkCovers(watch, revision, []));
    }
    const watch = this.watches.get(response.watchId);
    ok(watch, "a response names a live watch");
    if (response.canceled) return this.checkCanceled(watch, response);
    if (response.events.length === 0) seen.notices++;
    ok(response.events.length > 0 || watch.request.progressNotify);
    this.checkCovers(watch, revision, response.events);
  }

  private checkCreated({ header, watchId, canceled }: WatchResponse) {
    const request = this.creates.shift()!;
    same(Number(header?.revision), this.model.revision);
    const isDuplicate = request.watchId !== 0n && this.watches.has(request.watchId);
    same(canceled, isDuplicate || !covers(request, request.key));
    if (canceled) return same(watchId, -1n);
    ok(!this.watches.has(watchId) && [0n, watchId].includes(request.watchId));
    const next = Number(request.startRevision) || this.model.revision + 1;
    const isPrompt = next > this.model.revision && this.client.window === Infinity;
    this.watches.set(watchId, { request, next, isPrompt });
  }

  private checkCanceled(watch: Watch, { watchId, compactRevision }: WatchResponse) {
    this.watches.delete(watchId);
    if (compactRevision === 0n) return ok(this.cancels.has(watchId));
    seen.compacted++;
    ok(!watch.isPrompt && watch.next < compactRevision);
    ok(compactRevision <= this.model.compactRevision);
  }

  checkCovers(watch: Watch, revision: number, events: WatchResponse["events"]) {
    const { request } = watch;
    ok(revision >= watch.next - 1, "a cursor never goes back");
    const expected = this.model.events
      .slice(watch.next, revision + 1)
      .flat()
      .filter(({ type, kv }) => covers(request, kv!.key) && !request.filters.includes(+type))
      .map((event, i) => {
        const mayBeGone = !watch.isPrompt && event.kv!.modRevision <= this.model.compactRevision;
        const isGone = request.prevKv && event.prevKv && mayBeGone && !events[i]?.prevKv;
        if (isGone) seen.lostPrevious++;
        return request.prevKv && !isGone ? event : { ...event, prevKv: null };
      });
    same(events, expected);
    seen.events += events.length;
    watch.next = revision + 1;
  }
}

function outcome<T>(run: () => T): T | "refused" {
  try {
    return run();
  } catch (error) {
    if (error instanceof EtcdError) return "refused";
    throw error;
  }
}

async function simulate(seed: number) {
  const random = new Random(seed);
  const rig = new WatchRig({
    pageBytes: random.pick([1, 100, 900]),
    cacheBytes: random.pick([0, 900]),
  });
  const { clock, watchable } = rig;
  const model = new Model();
  const requests = new Requests(random, () => model);
  const auditors: Auditor[] = [];
  const open = () =>
    auditors.push(new Auditor(rig.connect(random.pick([1, 600, Infinity])), model));
  const hash = () => finish(hashHistory(rig.store, model.revision));
  const withReadyClient = (act: (auditor: Auditor) => void) => () => {
    const auditor = random.pick(auditors);
    if (!auditor.client.isBackedUp) act(auditor);
  };
  const create = (auditor: Auditor, copies: number) => {
    const request = codecs.WatchCreateRequest.encode({
      ...requests.keyRange(),
      startRevision: random.pick([0, 0, requests.revision(), model.revision + 3]),
      filters: random.pick([[], [], [], [0], [1], [1, 0]]),
      watchId: random.pick([0, 0, 0, 2, 2n ** 60n + 1n]),
      prevKv: random.chance(0.5),
      progressNotify: random.chance(0.3),
      fragment: random.chance(0.3),
    });
    for (let i = 0; i < copies && !auditor.client.isBackedUp; i++) {
      auditor.creates.push(codecs.WatchCreateRequest.decode(request));
      auditor.client.create(auditor.creates.at(-1));
    }
  };
  let sweep = rig.store.sweep();
  let isDetached = false;
  const reattach = async () => {
    const before = hash();
    await rig.reload();
    same(hash(), before);
    sweep = rig.store.sweep();
    for (const { watches } of auditors)
      for (const watch of watches.values()) watch.isPrompt = false;
    watchable.attach(rig.store);
    isDetached = false;
  };

  const actions: [weight: number, act: () => unknown][] = [
    [
      40,
      () => {
        const request = requests.txn();
        same(
          outcome(() => rig.txn(request)),
          outcome(() => model.txn(request)),
        );
      },
    ],
    [15, () => watchable.notify()],
    [15, () => clock.turn()],
    [3, () => clock.advance(random.pick([3, PROGRESS_INTERVAL_MS]))],
    [
      3,
      () => {
        const revision = requests.revision();
        const isValid = revision > model.compactRevision && revision <= model.revision;
        if (isValid) model.compactRevision = revision;
        same(
          outcome(() => rig.compact(revision)),
          isValid ? undefined : "refused",
        );
      },
    ],
    [
      3,
      () => {
        const before = hash();
        if (sweep.next().done) sweep = rig.store.sweep();
        same(hash(), before);
      },
    ],
    [4, () => rig.flush()],
    [0.5, () => ((isDetached = true), watchable.detach())],
    [5, () => isDetached && reattach()],
    [6, withReadyClient((auditor) => create(auditor, random.chance(0.04) ? 45 : 1))],
    [
      2,
      withReadyClient(({ client, cancels }) => {
        const watchId = BigInt(random.below(6));
        cancels.add(watchId);
        client.request({ cancelRequest: { watchId } });
      }),
    ],
    [
      3,
      withReadyClient((auditor) => {
        auditor.unansweredProgress++;
        auditor.client.request({ progressRequest: {} });
      }),
    ],
    [8, () => random.pick(auditors).client.readBytes()],
    [
      0.3,
      () => {
        const { client } = auditors.splice(random.below(auditors.length), 1)[0]!;
        client.conversation.onClose();
        client.onResponse = () => ok(false, "a closed stream is sent nothing");
        open();
      },
    ],
  ];
  const lottery = actions.flatMap(([weight, act]) => Array<typeof act>(weight * 10).fill(act));
  for (let i = 0; i < 4; i++) open();
  for (let step = 0; step < 600; step++) {
    await random.pick(lottery)();
    if (watchable.slowWatchers > 0) seen.slow++;
    if ([...clock.timers].some(({ at }) => at - clock.now() < 10)) seen.rests++;
  }

  // Once everyone reads, nobody is owed anything, and nothing is left behind.
  if (isDetached) await reattach();
  watchable.notify();
  do {
    for (const { client } of auditors) client.readBytes();
    clock.advance(100);
  } while (clock.settle() > 0 || auditors.some(({ client }) => client.unread.length > 0));
  same(watchable.slowWatchers, 0);
  for (const auditor of auditors) {
    same(auditor.creates, []);
    for (const watch of auditor.watches.values()) {
      if (watch.next <= model.revision) auditor.checkCovers(watch, model.revision, []);
    }
    auditor.client.conversation.onClose();
  }
  clock.advance(100);
  same([watchable.watchers, watchable.streams, clock.timers.size, rig.damage], [0, 0, 0, []]);
  same(rig.store.sweepableRevision, model.compactRevision);
  const leased = [...model.current].filter(([, kv]) => kv.lease !== 0n);
  same(rig.leased, new Map(leased.map(([key, kv]) => [key, kv.lease])));
}

test("the store and its watchers agree with a naive model", { timeout: SEEDS * 1000 }, async () => {
  for (let seed = 1; seed <= SEEDS; seed++) {
    await simulate(seed).catch((error: Error) => {
      error.message = `seed ${seed}: ${error.message}`;
      throw error;
    });
  }
  for (const [what, count] of Object.entries(seen)) expect(count, what).toBeGreaterThan(0);
});
