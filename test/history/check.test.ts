import { describe, expect, test } from "vitest";
import { checkHistory } from "./check.ts";
import { ALL_KEYS, type Delivery, type History, type Pair } from "./history.ts";
import type { Reply, Request, Step, Txn } from "./history.ts";
import { deletion, effectOf, type Keys, withChanges } from "./model.ts";

const TIMEOUT = "etcdserver: request timed out";

/** Writes a history one line at a time. Each line takes 10 ms, and a watcher sees each change. */
class Script {
  readonly history: History = { operations: [], watches: [] };
  readonly seen = this.watch(2);
  nowMs = 0;
  revision = 1;
  private keys: Keys = [];

  /** Changes the store, with no word to the client. */
  apply(request: Step | Txn): Reply {
    const { changes, ...reply } = effectOf(request, this.keys, this.revision + 1);
    if (changes.length > 0) {
      this.keys = withChanges(this.keys, changes);
      this.seen.push(this.delivery(++this.revision, ...changes));
    }
    return { ...reply, revision: this.revision };
  }

  /** Records a call, with no change to the store. */
  call(request: Request, outcome: Partial<Reply> | string, startMs = this.nowMs + 1): void {
    const ending =
      typeof outcome === "string"
        ? { error: outcome }
        : { reply: { revision: this.revision, ...outcome } };
    const endMs = (this.nowMs += 10);
    this.history.operations.push({ client: 0, member: "a", request, startMs, endMs, ...ending });
  }

  run(request: Step | Txn): Reply {
    const reply = this.apply(request);
    this.call(request, reply);
    return reply;
  }

  watch(startRevision: number, span = ALL_KEYS, withPrevious = false): Delivery[] {
    const deliveries: Delivery[] = [];
    this.history.watches.push({ ...span, member: "a", startRevision, withPrevious, deliveries });
    return deliveries;
  }

  delivery(revision: number, ...pairs: Pair[]): Delivery {
    return { atMs: this.nowMs + 5, revision, events: pairs.map((pair) => ({ pair })) };
  }

  grant(lease: number): void {
    this.call({ kind: "grant", lease, ttl: 1 }, { ttl: 1 });
  }
}

const put = (key: string, value: string, lease = 0): Step => ({ kind: "put", key, value, lease });
const get = (key: string): Step => ({ kind: "get", key });
const remove = (key: string, end?: string): Step => ({ kind: "delete", key, end });
const swap = (key: string, mod: number, ...success: Step[]): Txn => ({
  kind: "txn",
  guard: { key, mod },
  success,
  failure: [get(key)],
});
const lock = (lease: number): Request => ({ kind: "lock", name: "m", lease });
const SOME_KEYS = { key: "a", end: "z" };

function judge(write: (script: Script) => unknown): void {
  const script = new Script();
  write(script);
  checkHistory(script.history);
}

const accepts = (name: string, write: (script: Script) => unknown) =>
  test(`accepts ${name}`, () => expect(() => judge(write)).not.toThrow());
const rejects = (name: string, rule: string, write: (script: Script) => unknown) =>
  test(`rejects ${name}`, () => expect(() => judge(write)).toThrow(rule));

describe("reads and writes", () => {
  accepts("a faultless run", (s) => {
    s.run(put("a", "1"));
    s.run(swap("a", 2, put("a", "2"), put("b", "3"), get("b")));
    s.run(swap("a", 2, put("a", "4")));
    s.run(remove("a", "z"));
    s.run(remove("a"));
  });

  const oldRead = (s: Script, request: Step, startMs?: number) => {
    s.run(put("a", "1"));
    const reply = s.apply(get("a"));
    s.run(put("a", "2"));
    s.call(request, reply, startMs);
  };
  rejects("a stale read", "stale", (s) => oldRead(s, get("a")));
  accepts("an old value from a read that overlaps the write", (s) => oldRead(s, get("a"), 12));
  accepts("an old value from a serializable read", (s) =>
    oldRead(s, { kind: "get", key: "a", serializable: true }),
  );

  rejects("a read that misses what a watcher has seen", "stale", (s) => {
    s.call(put("a", "1"), TIMEOUT);
    s.apply(put("a", "1"));
    s.call(get("a"), { revision: 1, found: [[]] }, s.nowMs + 6);
  });

  rejects("a read of the wrong value", "does not fit", (s) => {
    s.run(put("a", "1"));
    s.call(get("a"), { found: [[]] });
  });

  rejects("a lost write", "does not fit", (s) => {
    s.call(put("a", "1"), { revision: 2, found: [[]] }, 0);
    s.call(put("a", "2"), s.apply(put("a", "2")), 0);
  });

  rejects("a write that no watch reaches", "never reached", (s) =>
    s.call(put("a", "1"), { revision: 2, found: [[]] }),
  );

  rejects("two winners of one compare-and-swap", "does not fit", (s) => {
    s.run(swap("a", 0, put("a", "1")));
    s.call(swap("a", 0, put("a", "2")), s.apply(put("a", "2")));
  });

  rejects("two deletes of one version", "was taken", (s) => {
    s.run(put("a", "1"));
    s.call(remove("a"), s.run(remove("a")), 11);
  });

  rejects("an acknowledged write that is applied again", "twice", (s) => {
    s.run(put("a", "1"));
    s.apply(put("a", "1"));
  });

  rejects("a read that is refused for a compaction that never was", "nobody compacted", (s) =>
    s.call({ kind: "get", key: "a", revision: 1 }, "required revision has been compacted"),
  );

  rejects("unequal hashes", "hashes differ", (s) => {
    for (const hash of [7, 8]) s.call({ kind: "hash", revision: 1 }, { hash, compactRevision: -1 });
  });
});

describe("unknown outcomes", () => {
  const timedOut = (times: number, error: string) => (s: Script) => {
    s.call(put("a", "1"), error);
    s.run(put("a", "2"));
    for (let i = 0; i < times; i++) s.apply(put("a", "1"));
  };
  accepts("a write that never lands", timedOut(0, TIMEOUT));
  accepts("a write that lands late", timedOut(1, TIMEOUT));
  rejects("a write that lands twice", "twice", timedOut(2, TIMEOUT));
  rejects("a refused write that lands", "no cause", timedOut(1, "too many requests"));

  rejects("a write that lands before it is sent", "no cause", (s) => {
    s.apply(put("a", "1"));
    s.call(put("a", "1"), TIMEOUT, 6);
  });

  accepts("deletes that fit in only one way", (s) => {
    s.call(remove("a", "z"), TIMEOUT);
    s.call(remove("a", "b"), TIMEOUT);
    for (const key of ["a", "b"]) {
      s.run(put(key, "1"));
      s.apply(remove(key));
    }
  });
});

describe("watches", () => {
  const watching = (tell: (s: Script, changes: Pair[]) => Delivery[]) => (s: Script) => {
    s.run(put("a", "1"));
    s.run(swap("a", 2, put("b", "2"), put("c", "3")));
    const changes = s.seen.flatMap(({ events }) => events.map(({ pair }) => pair));
    s.watch(2, SOME_KEYS).push(...tell(s, changes));
  };
  const misleads = (name: string, rule: string, tell: Parameters<typeof watching>[0]) =>
    rejects(name, rule, watching(tell));

  accepts(
    "several revisions at once",
    watching((s, changes) => [s.delivery(3, ...changes), s.delivery(3)]),
  );
  misleads("a gap", "lost", (s, [, b, c]) => [s.delivery(3, b!, c!)]);
  misleads("disorder", "lost", (s, [a, b, c]) => [s.delivery(3, b!, c!, a!)]);
  misleads("a repeat", "repeated", (s, [a]) => [s.delivery(2, a!), s.delivery(2, a!)]);
  misleads("half a revision", "lost", (s, [a, b, c]) => [s.delivery(3, a!, b!), s.delivery(3, c!)]);
  misleads("progress ahead of events", "lost", (s) => [s.delivery(2)]);
  misleads("progress behind events", "went back", (s, all) => [
    s.delivery(3, ...all),
    s.delivery(2),
  ]);
  misleads("a false compaction", "canceled", (s) => [{ ...s.delivery(0), compactRevision: 3 }]);

  rejects("a gap in the only watch", "gap at revision 2", (s) => {
    s.run(put("a", "1"));
    s.run(put("a", "2"));
    s.seen.shift();
  });

  rejects("an event without its previous version", "previous", (s) => {
    s.run(put("a", "1"));
    s.run(remove("a"));
    s.watch(3, SOME_KEYS, true).push(s.delivery(3, deletion("a", 3)));
  });
});

describe("leases", () => {
  const expiringAt = (atMs: number) => (s: Script) => {
    s.grant(1);
    s.run(put("a", "1", 1));
    s.nowMs = 500;
    s.call({ kind: "renew", lease: 1 }, { ttl: 1 });
    s.nowMs = atMs;
    s.apply(remove("a"));
  };
  accepts("an expiry one TTL after the last renewal", expiringAt(1500));
  rejects("an expiry that ignores a renewal", "ended early", expiringAt(1400));

  rejects("an early end of a lease without keys", "ended early", (s) => {
    s.grant(1);
    s.call({ kind: "timeToLive", lease: 1 }, { ttl: -1 });
  });

  rejects("a renewal after a revoke", "came back", (s) => {
    s.grant(1);
    s.call({ kind: "revoke", lease: 1 }, {});
    s.call({ kind: "renew", lease: 1 }, { ttl: 1 });
  });

  rejects("a key that outlives its lease", "outlived", (s) => {
    s.grant(1);
    s.run(put("a", "1", 1));
    s.call({ kind: "revoke", lease: 1 }, {});
  });
});

describe("locks", () => {
  const contest = (between: (s: Script) => unknown) => (s: Script) => {
    s.grant(1);
    s.grant(2);
    s.call(lock(1), s.apply(put("m/1", "", 1)));
    const startMs = s.nowMs;
    s.apply(put("m/2", "", 2));
    between(s);
    s.call(lock(2), {}, startMs);
  };
  accepts(
    "a lock that passes on at its release",
    contest((s) => s.call({ kind: "unlock", key: "m/1" }, s.apply(remove("m/1")))),
  );
  rejects(
    "two holders",
    "out of turn",
    contest(() => {}),
  );
  rejects(
    "a lock that is taken from its holder",
    "ended early",
    contest((s) => s.apply(remove("m/1"))),
  );
});
