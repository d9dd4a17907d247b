import TinyQueue from "tinyqueue";
import type { Clock } from "../../src/base/clock.ts";

interface Event {
  readonly atMs: number;
  readonly order: number;
  readonly process: Process;
  action: (() => void) | undefined;
}

/** One turn of an event loop takes this long, so that a loop that never rests still lets time pass. */
const TURN_MS = 0.02;
/** Node reports unhandled rejections only when its own loop gets a turn. */
const STEPS_PER_BREATH = 4096;

/** Simulated time: all that will happen, in order. Nothing else may make a simulation advance. */
export class Scheduler {
  nowMs = 0;
  steps = 0;
  /** Chains all that has happened. */
  digest = 0;

  private readonly events = new TinyQueue<Event>(
    [],
    (a, b) => a.atMs - b.atMs || a.order - b.order,
  );
  private order = 0;
  private readonly failures: unknown[] = [];
  private onEnd: (() => void) | undefined;

  add(process: Process, atMs: number, action: () => void): Event {
    const event = { atMs, order: this.order++, process, action };
    this.events.push(event);
    return event;
  }

  note(word: number): void {
    this.digest = Math.imul(this.digest ^ word, 0x01000193) ^ (this.digest >>> 15);
  }

  readonly fail = (error: unknown): void => {
    this.failures.push(error);
    this.end();
  };

  /** Runs events until `story` ends, or anything throws. */
  async run(story: () => Promise<void>): Promise<void> {
    process.on("unhandledRejection", this.fail);
    await new Promise((resolve) => {
      this.onEnd = () => setImmediate(resolve);
      story().then(() => this.end(), this.fail);
      this.stepLater();
    });
    process.off("unhandledRejection", this.fail);
    if (this.failures.length > 0) throw this.failures[0];
  }

  private end(): void {
    this.onEnd?.();
    this.onEnd = undefined;
  }

  // A tick that a microtask asks for runs once no microtask is left. So every promise that an event
  // settles has had its effect before the next event, without the cost of a real turn of the loop.
  private readonly stepLater = () => void SETTLED.then(this.askForTick);
  private readonly askForTick = () => process.nextTick(this.step);

  private readonly step = (): void => {
    if (!this.onEnd) return;
    try {
      const event = this.takeNext();
      this.nowMs = Math.max(this.nowMs, event.atMs);
      this.note(event.order);
      event.action!();
      event.process.afterStep?.();
    } catch (error) {
      this.fail(error);
    }
    if (++this.steps % STEPS_PER_BREATH === 0) setImmediate(this.step);
    else this.stepLater();
  };

  private takeNext(): Event {
    for (;;) {
      const event = this.events.pop();
      if (!event) throw new Error("the story waits, but nothing is left to happen");
      if (!event.action || !event.process.isAlive) continue;
      if (!event.process.held) return event;
      event.process.held.push(event);
    }
  }
}

const SETTLED = Promise.resolve();

/** A program's share of simulated time, and its clock. */
export class Process implements Clock {
  isAlive = true;
  /** While it is paused: what has come due. */
  held: Event[] | undefined;
  afterStep: (() => void) | undefined;
  /** Asked at each look at the clock: how long the work since the last look took. */
  workMs: (() => number) | undefined;

  constructor(
    private readonly scheduler: Scheduler,
    /** Of its clock, against true time. */
    private readonly rate = 1,
    private readonly startMs = 0,
  ) {}

  now(): number {
    if (this.workMs) this.scheduler.nowMs += this.workMs();
    return (this.scheduler.nowMs - this.startMs) * this.rate;
  }

  after(delayMs: number, action: () => void) {
    const event = this.scheduler.add(this, this.scheduler.nowMs + delayMs / this.rate, action);
    return () => void (event.action = undefined);
  }

  soon(action: () => void): void {
    this.at(this.scheduler.nowMs + TURN_MS, action);
  }

  /** In true time. */
  at(timeMs: number, action: () => void): void {
    this.scheduler.add(this, timeMs, action);
  }

  pause(): void {
    this.held ??= [];
  }

  resume(): void {
    for (const event of this.held ?? []) this.at(event.atMs, () => event.action?.());
    this.held = undefined;
  }
}
