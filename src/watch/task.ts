import { DamageError } from "../backend/database.ts";
import type { Cancel, Clock } from "../base/clock.ts";

/** Like `Work`, but it may yield a number of milliseconds to rest for. */
export type PacedWork = Generator<number | void, void, void>;

/** Runs one piece of work at a time, in slices, until it ends, meets damage or is stopped. */
export class Task {
  readonly #clock: Clock;
  readonly #onDamage: (error: DamageError) => void;
  #work: PacedWork | undefined;
  #cancelRest: Cancel | undefined;

  constructor(clock: Clock, onDamage: (error: DamageError) => void) {
    this.#clock = clock;
    this.#onDamage = onDamage;
  }

  get isRunning(): boolean {
    return this.#work !== undefined;
  }

  /** Runs the first slice at once. */
  start(work: PacedWork): void {
    this.#work = work;
    this.#step(work);
  }

  /** Runs the work's `finally` blocks, and no more of it. */
  stop(): void {
    this.#cancelRest?.();
    this.#work?.return();
    this.#work = undefined;
  }

  #step(work: PacedWork): void {
    if (work !== this.#work) return;
    try {
      const { done, value: restMs } = work.next();
      if (done === true) this.#work = undefined;
      else if (restMs === undefined) this.#clock.soon(() => this.#step(work));
      else this.#cancelRest = this.#clock.after(restMs, () => this.#step(work));
    } catch (error) {
      if (!(error instanceof DamageError)) throw error;
      this.#onDamage(error);
    }
  }
}
