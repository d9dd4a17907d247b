import type { Clock } from "./clock.ts";

/**
 * Work that may be long. Heartbeats share the thread with it, so it yields about every
 * millisecond, and the state may have changed when it resumes. Short work never yields.
 *
 * Never define a `function*` for each request. V8 gives every such function a class of its own, in
 * the old generation, and that keeps the whole request alive until the next full collection.
 */
export type Work<Result> = Generator<void, Result, void>;

/** Runs one slice now and one in each later turn. Work that never yields needs no promise. */
export function perform<Result>(work: Work<Result>, clock: Clock): Result | Promise<Result> {
  const first = work.next();
  return first.done === true ? first.value : resume(work, clock);
}

async function resume<Result>(work: Work<Result>, clock: Clock): Promise<Result> {
  for (;;) {
    await new Promise<void>((wake) => clock.soon(wake));
    const step = work.next();
    if (step.done === true) return step.value;
  }
}
