import type { Clock } from "../../src/base/clock.ts";

/** A clock whose turns and time pass only when a test says so. */
export class ManualClock implements Clock {
  private time = 0;
  private nextTurn: (() => void)[] = [];
  readonly timers = new Set<{ at: number; action: () => void }>();

  now() {
    return this.time;
  }

  after(delayMs: number, action: () => void) {
    const timer = { at: this.time + delayMs, action };
    this.timers.add(timer);
    return () => void this.timers.delete(timer);
  }

  soon(action: () => void) {
    this.nextTurn.push(action);
  }

  /** Runs one turn of the event loop, and tells whether it had anything to do. */
  turn(): boolean {
    const actions = this.nextTurn.splice(0);
    for (const action of actions) action();
    return actions.length > 0;
  }

  /** Runs turns until there is nothing to do, and returns their number. */
  settle(): number {
    let turns = 0;
    while (this.turn()) turns++;
    return turns;
  }

  advance(ms: number) {
    this.time += ms;
    const due = [...this.timers].filter(({ at }) => at <= this.time).sort((a, b) => a.at - b.at);
    for (const timer of due) if (this.timers.delete(timer)) timer.action();
  }
}
