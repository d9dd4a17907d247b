import { DamageError } from "../../src/backend/database.ts";
import type { Database, DatabaseHome } from "../../src/backend/database.ts";
import type { Clock } from "../../src/base/clock.ts";
import { MemoryDatabase } from "../support/memory-database.ts";
import type { Random } from "../support/random.ts";

export type HomeStep = "open" | "stage" | "write" | "scan" | "close" | "promote" | "discard";

/** Where a member's database lives, with the faults of a real disk. Every write is synced. */
export class FakeHome {
  maxLatencyMs = 1;
  isFull = false;
  nextSyncFails = false;
  /** It may hold damage, which the member may not have met yet. */
  isTainted = false;
  pagesRead = 0;
  /** Runs before and after each step takes effect. It may inject any fault. */
  onStep: (step: HomeStep) => void = () => {};

  private current: MemoryDatabase | undefined;
  private staged: MemoryDatabase | undefined;
  /** The current database's records before each of its last few batches. */
  private earlier: Map<string, Buffer>[] = [];

  constructor(private readonly random: Random) {}

  /** The view of one process. Once that has ended, its operations never finish. */
  mount(process: Clock & { readonly isAlive: boolean }): DatabaseHome {
    const opened = new Set<MemoryDatabase>();
    const pause = (name: HomeStep) =>
      new Promise<void>((wake) =>
        process.after(this.random.next() * this.maxLatencyMs, () => {
          this.onStep(name);
          if (process.isAlive) wake();
        }),
      );
    const step = async <T>(name: HomeStep, action: () => T) => {
      await pause(name);
      const result = action();
      await pause(name);
      return result;
    };
    const expectClosed = (...databases: (MemoryDatabase | undefined)[]) => {
      if (databases.some((it) => it && opened.has(it))) throw new Error("the database is in use");
    };
    const open = (database: MemoryDatabase): Database => {
      let isOpen = true;
      opened.add(database);
      // As LevelDB does it.
      const readable = () => {
        if (isOpen) return database;
        throw new DamageError("the database is not open");
      };
      return {
        leastSizeBytes: 0,
        get: (key) => (this.pagesRead++, readable().get(key)),
        batch: () => {
          if (!isOpen) throw new Error("a write to a closed database");
          const batch = database.batch();
          return { ...batch, commit: () => step("write", () => this.write(database, batch)) };
        },
        async *scan() {
          for await (const pairs of readable().scan()) {
            await pause("scan");
            readable();
            yield pairs;
          }
        },
        reclaim: () => pause("write"),
        close() {
          isOpen = false;
          return step("close", () => void opened.delete(database));
        },
      };
    };
    return {
      path: "/fake/state",
      open: () =>
        step("open", () => {
          expectClosed(this.current, this.staged);
          this.staged = undefined;
          return this.current && open(this.current);
        }),
      stage: () =>
        step("stage", () => {
          expectClosed(this.staged);
          return open((this.staged = new MemoryDatabase()));
        }),
      promote: () =>
        step("promote", () => {
          expectClosed(this.current, this.staged);
          if (!this.staged) throw new Error("nothing is staged");
          [this.current, this.staged, this.earlier] = [this.staged, undefined, []];
          this.isTainted = false;
        }),
      discard: () =>
        step("discard", () => {
          expectClosed(this.staged);
          this.staged = undefined;
        }),
    };
  }

  flipBit(): void {
    const records = this.taint();
    if (records.size > 0) this.flipIn(records, this.random.pick([...records.keys()]));
  }

  /** One in every record, so that whoever reads next meets damage. */
  flipBits(): void {
    const records = this.taint();
    for (const key of records.keys()) this.flipIn(records, key);
  }

  /** Undoes one of the last three batches, and keeps those after it. */
  dropBatch(fromLast = 2): void {
    const records = this.taint();
    const [before = records, after = new Map(records)] = this.earlier.slice(-fromLast);
    for (const key of new Set([...before.keys(), ...after.keys()])) {
      if (records.get(key) !== after.get(key)) continue;
      if (before.has(key)) records.set(key, before.get(key)!);
      else records.delete(key);
    }
  }

  loseDatabase(): void {
    this.taint();
    this.current = undefined;
  }

  private flipIn(records: Map<string, Buffer>, key: string): void {
    const flipped = Buffer.from(records.get(key)!);
    flipped[this.random.below(flipped.length)]! ^= 1 << this.random.below(8);
    records.set(key, flipped);
  }

  private taint(): Map<string, Buffer> {
    this.isTainted = true;
    return this.current?.records ?? new Map();
  }

  private write(database: MemoryDatabase, batch: { commit(): Promise<void> }): void {
    if (this.isFull) throw diskError("ENOSPC");
    const fails = this.nextSyncFails;
    this.nextSyncFails = false;
    if (database === this.current) {
      this.earlier = [...this.earlier.slice(-2), new Map(database.records)];
    }
    if (!fails || this.random.chance(0.5)) void batch.commit();
    if (fails) throw diskError("EIO");
  }
}

const diskError = (code: string) => Object.assign(new Error(`${code} on the fake disk`), { code });
