import type { Clock } from "../../src/base/clock.ts";

/** Jumps to the next timer whenever the program has nothing else to do. */
export function leapingClock(): Clock {
  let now = 0;
  const timers = new Set<{ due: number; action: () => void }>();
  let running = false;
  function leap() {
    const [next] = [...timers].sort((a, b) => a.due - b.due);
    running = next !== undefined;
    if (!next) return;
    timers.delete(next);
    now = next.due;
    next.action();
    setImmediate(leap);
  }
  function after(delayMs: number, action: () => void) {
    const timer = { due: now + delayMs, action };
    timers.add(timer);
    if (!running) setImmediate(leap);
    running = true;
    return () => void timers.delete(timer);
  }
  return { now: () => now, after, soon: (action) => void after(0, action) };
}
