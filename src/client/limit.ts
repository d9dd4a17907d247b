import { LONGEST_TIMER_MS } from "../base/clock.ts";
import { Code, EtcdError } from "../wire/errors.ts";

/** The timeout and the signal of one call, as one. */
export class Limit {
  /** Set once the call must stop. */
  stop: { readonly reason: unknown; readonly isTimeout: boolean } | undefined;

  readonly #signal: AbortSignal | undefined;
  readonly #timer: NodeJS.Timeout | undefined;
  #interrupt: (() => void) | undefined;

  constructor(timeoutMs: number, signal?: AbortSignal) {
    signal?.throwIfAborted();
    signal?.addEventListener("abort", this);
    this.#signal = signal;
    if (timeoutMs > LONGEST_TIMER_MS) return;
    this.#timer = setTimeout(() => {
      this.end(new EtcdError(Code.DeadlineExceeded, `no answer in ${timeoutMs} ms`), true);
    }, timeoutMs);
  }

  /**
   * Sets how to interrupt the step that is in progress. It is a method because V8 makes a function
   * that is assigned straight to a property in the old generation, where it keeps its call alive.
   */
  onStop(interrupt: () => void): void {
    this.#interrupt = interrupt;
    if (this.stop !== undefined) interrupt();
  }

  /** Stops waiting at the limit. The work itself may be shared, and goes on. */
  wait<T>(work: Promise<T>): Promise<T> {
    return new Promise((resolve, reject) => {
      this.onStop(() => reject(this.stop?.reason));
      work.then(resolve, reject);
    });
  }

  release(): void {
    clearTimeout(this.#timer);
    this.#signal?.removeEventListener("abort", this);
  }

  handleEvent(): void {
    this.end(this.#signal?.reason);
  }

  end(reason: unknown, isTimeout = false): void {
    this.stop ??= { reason, isTimeout };
    this.#interrupt?.();
  }
}

/** Calls `listener` when the signal aborts, or now if it has. Returns a way to stop listening. */
export function onAbort(signal: AbortSignal | undefined, listener: () => void): () => void {
  if (signal?.aborted === true) listener();
  else signal?.addEventListener("abort", listener, { once: true });
  return () => signal?.removeEventListener("abort", listener);
}
