/**
 * Clients that keep a cluster busy, on an empty store of which they are the only users.
 *
 *     const workload = new Workload(target, new Random(seed));
 *     workload.start();
 *     // Cause faults, then heal them.
 *     await workload.finish();
 *     checkHistory(workload.history);
 */
import type { Random } from "../support/random.ts";
import { ALL_KEYS, type History, lockKey, type Operation, Violation } from "./history.ts";
import type { Request, Span, Step } from "./history.ts";
import { type OpenWatch, Recorder } from "./recorder.ts";
import { sleep, type Target } from "./target.ts";

export interface WorkloadOptions {
  /** Clients that read, write and compact. */
  readonly writers: number;
  readonly watchers: number;
  readonly leaseHolders: number;
  readonly lockers: number;
  readonly keys: number;
  /** Values are padded with up to this many bytes. */
  readonly valueBytes: number;
  /** A writer rests for up to this long between requests. The others are a few times slower. */
  readonly restMs: number;
  readonly timeoutMs: number;
  readonly ttlSeconds: readonly number[];
  /** How long each step of `finish` may take. */
  readonly patienceMs: number;
}

const DEFAULTS: WorkloadOptions = {
  writers: 4,
  watchers: 2,
  leaseHolders: 2,
  lockers: 2,
  keys: 6,
  valueBytes: 100,
  restMs: 40,
  timeoutMs: 3000,
  ttlSeconds: [2, 3, 5],
  patienceMs: 60_000,
};

const DATA: Span = { key: "k", end: "l" };
const POLL_MS = 50;

export class Workload {
  readonly history: History;
  private readonly options: WorkloadOptions;
  private readonly recorder: Recorder;
  private readonly clients: Promise<void>[] = [];
  private readonly watches = new Set<OpenWatch>();
  private readonly lastMods = new Map<string, number>();
  private serial = 0;
  private isRunning = true;
  /** Watches all keys, without a gap. Compaction stays behind it. */
  private witness: OpenWatch | undefined;
  private witnessing: Promise<void> | undefined;
  private isOver = false;

  constructor(
    private readonly target: Target,
    private readonly random: Random,
    options: Partial<WorkloadOptions> = {},
  ) {
    this.options = { ...DEFAULTS, ...options };
    this.recorder = new Recorder(target);
    this.history = this.recorder.history;
  }

  start(): void {
    const { writers, watchers, leaseHolders, lockers } = this.options;
    const spawn = (count: number, round: (client: number) => Promise<unknown>) => {
      const loop = async (client: number) => {
        while (this.isRunning) await this.rest(1).then(() => round(client));
      };
      for (let i = 0; i < count; i++) this.clients.push(loop(this.clients.length));
    };
    spawn(writers, (client) => this.ask(client, this.anyRequest()));
    spawn(watchers, () => this.watchForAWhile());
    spawn(leaseHolders, (client) => this.holdLease(client));
    spawn(lockers, (client) => this.holdLock(client));
    this.witnessing = this.keepWitness();
  }

  /** Call it once faults have healed. It throws unless every member serves and catches up. */
  async finish(): Promise<void> {
    const { target, recorder } = this;
    this.isRunning = false;
    await Promise.all(this.clients);
    for (const member of target.members()) {
      const isServed = async (request: Request) => !(await this.ask(-1, request, member)).error;
      await this.until(`a write through ${member}`, () => isServed(this.put(this.anyKey())));
      await this.until(`a read through ${member}`, () => isServed({ kind: "get", ...ALL_KEYS }));
    }
    const { revision } = recorder;
    await this.until("every watch to catch up", () => {
      const behind = [...this.watches].filter((it) => it.isOpen && it.revision < revision);
      for (const watch of behind) watch.askProgress();
      return behind.length === 0;
    });
    for (const watch of this.watches) watch.close();
    await this.until("hashes of one extent from all members", async () => {
      const hash = (member: string) => this.ask(-1, { kind: "hash", revision }, member);
      const replies = (await Promise.all(target.members().map(hash))).map(({ reply }) => reply);
      return replies.every((it) => it && it.compactRevision === replies[0]?.compactRevision);
    });
    await this.until("a watch of all revisions", () => this.witnessed >= recorder.revision);
    this.abort();
    await this.witnessing;
  }

  /** Stops all clients, without waiting for them. */
  abort(): void {
    this.isRunning = false;
    this.isOver = true;
    for (const watch of [this.witness, ...this.watches]) watch?.close();
  }

  private anyRequest(): Request {
    const { random } = this;
    const key = this.anyKey();
    const dice = random.below(100);
    if (dice < 30) return this.put(key);
    if (dice < 55) return { kind: "get", ...this.anySpan() };
    if (dice < 65) {
      const revision = random.pick([0, this.recentRevision()]);
      return { kind: "get", ...this.anySpan(), revision, serializable: random.chance(0.6) };
    }
    if (dice < 72) return { kind: "delete", ...(random.chance(0.2) ? DATA : { key }) };
    if (dice < 74) {
      return { kind: "compact", revision: Math.min(this.recentRevision(), this.witnessed) };
    }
    const other = this.anyKey();
    const second: Step = random.chance(0.7) ? this.put(other) : { kind: "delete", key: other };
    return {
      kind: "txn",
      guard: { key, mod: this.lastMods.get(key) ?? 0 },
      success: [this.put(key), ...(other === key ? [] : [second]), { kind: "get", ...DATA }],
      failure: [{ kind: "get", key }],
    };
  }

  private async holdLease(client: number): Promise<void> {
    const { random } = this;
    const { reply, lease } = await this.grant(client);
    if (!reply) return;
    for (let puts = random.between(1, 2); puts > 0; puts--) {
      await this.ask(client, this.put(random.chance(0.3) ? this.anyKey() : `t${lease}`, lease));
    }
    for (let renewals = random.below(5); renewals > 0 && this.isRunning; renewals--) {
      // Some renewals race with the expiry.
      await this.doze(reply.ttl! * 1000 * random.pick([0.1, 0.3, 0.995 + random.next() / 100]));
      const kind = random.pick(["renew", "renew", "renew", "timeToLive"] as const);
      await this.ask(client, { kind, lease });
    }
    if (random.chance(0.3)) await this.ask(client, { kind: "revoke", lease });
    await this.rest(5);
  }

  private async holdLock(client: number): Promise<void> {
    const { reply, lease } = await this.grant(client);
    if (!reply) return;
    if ((await this.ask(client, { kind: "lock", name: "mutex", lease })).reply) {
      await this.rest(3);
      await this.ask(client, { kind: "unlock", key: lockKey("mutex", lease) });
    }
    await this.ask(client, { kind: "revoke", lease });
    await this.rest(5);
  }

  private async grant(client: number) {
    const lease = ++this.serial;
    const ttl = this.random.pick(this.options.ttlSeconds);
    return { lease, reply: (await this.ask(client, { kind: "grant", lease, ttl })).reply };
  }

  private async watchForAWhile(): Promise<void> {
    const { random } = this;
    const watch = this.recorder.watch({
      ...this.anySpan(),
      member: this.anyMember(),
      startRevision: this.recentRevision() + 1,
      withPrevious: random.chance(0.5),
    });
    this.watches.add(watch);
    for (let turns = random.below(12); turns > 0 && watch.isOpen && this.isRunning; turns--) {
      if (random.chance(0.4)) watch.pause();
      if (random.chance(0.3)) watch.askProgress();
      await this.rest(10);
      watch.resume();
    }
    if (!this.isRunning) return;
    watch.close();
    this.watches.delete(watch);
  }

  private async keepWitness(): Promise<void> {
    while (!this.isOver) {
      const startRevision = this.witnessed + 1;
      const member = this.anyMember();
      const watch = this.recorder.watch({
        ...ALL_KEYS,
        member,
        startRevision,
        withPrevious: false,
      });
      this.witness = watch;
      // A member that is cut off says nothing, so it is left once others know more.
      for (let idlePolls = 0; watch.isOpen && idlePolls < 10;) {
        const { revision } = watch;
        await sleep(this.target.clock, POLL_MS);
        const isStuck = watch.revision === revision && revision < this.recorder.revision;
        idlePolls = isStuck ? idlePolls + 1 : 0;
      }
      watch.close();
    }
  }

  private get witnessed(): number {
    return this.witness?.revision ?? 1;
  }

  private async ask(client: number, request: Request, member = this.anyMember()) {
    const { timeoutMs } = this.options;
    const operation: Operation = await this.recorder.perform(client, member, request, timeoutMs);
    for (const { key, mod } of operation.reply?.found?.flat() ?? []) this.lastMods.set(key, mod);
    return operation;
  }

  private async until(what: string, holds: () => boolean | Promise<boolean>): Promise<void> {
    const { clock } = this.target;
    const deadlineMs = clock.now() + this.options.patienceMs;
    while (!(await holds())) {
      if (clock.now() > deadlineMs) {
        throw new Violation(`waited in vain for ${what}`, this.history.operations.at(-1));
      }
      await sleep(clock, POLL_MS);
    }
  }

  /** Every value is unique, so a change shows which request made it. */
  private put(key: string, lease = 0): Step {
    const padding = ".".repeat(this.random.below(this.options.valueBytes));
    return { kind: "put", key, value: `${++this.serial}${padding}`, lease };
  }

  private anyKey = () => `k${this.random.below(this.options.keys)}`;
  private anySpan = (): Span => (this.random.chance(0.5) ? DATA : { key: this.anyKey() });
  private anyMember = () => this.random.pick(this.target.members());
  private recentRevision = () => Math.max(1, this.recorder.revision - this.random.below(20));

  private rest(times: number): Promise<void> {
    return this.doze(this.random.next() * times * this.options.restMs);
  }

  /** Wakes early if the work is over. */
  private async doze(ms: number): Promise<void> {
    const napMs = 4 * POLL_MS;
    for (; ms > 0 && this.isRunning; ms -= napMs)
      await sleep(this.target.clock, Math.min(ms, napMs));
  }
}
