export type Cancel = () => void;

/** Node fires a longer timer at once. */
export const LONGEST_TIMER_MS: number = 2 ** 31 - 1;

/** Time and scheduling, passed in so that a simulation can run the same code on its own clock. */
export interface Clock {
  /** Milliseconds from an arbitrary start. It never goes back. */
  now(): number;
  after(delayMs: number, action: () => void): Cancel;
  /** Runs `action` once the I/O that is ready in this turn of the event loop has been handled. */
  soon(action: () => void): void;
}

export const systemClock: Clock = {
  now: () => performance.now(),
  after(delayMs, action) {
    const timer = setTimeout(action, delayMs);
    return () => clearTimeout(timer);
  },
  soon: (action) => void setImmediate(action),
};
