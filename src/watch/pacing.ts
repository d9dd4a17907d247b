// A response costs both ends far more than one more event in it does. So when writes outpace a wide
// delivery, it rests after a round, and the next round's responses carry more revisions.
//
// It rests for the time that the round saved by sending revisions together. If the thread could
// have sent each on its own, that is less than they took to arrive, and the rests shrink to
// nothing. If it could not, they grow. A lone revision saves nothing, so it is never followed by one.
// And a rest ends early once writes stop coming, as when the writers wait for their own events.

/** What a response costs. */
const RESPONSE_MS = 0.04;
/** A rest this many times as long as the round leaves little more to gain. */
const MAX_REST_RATIO = 10;
const MIN_REST_MS = 2;
const MAX_REST_MS = 100;
const STEP_MS = 5;

/** The tally of one round of delivery. */
export class Round {
  #responses = 0;
  #responsesSaved = 0;

  countResponse(revisions: number): void {
    this.#responses++;
    this.#responsesSaved += revisions - 1;
  }

  /** Yields the milliseconds to rest for, a step at a time. */
  *rest(store: { readonly revision: number }): Generator<number, void, void> {
    const responses = Math.min(this.#responsesSaved, this.#responses * MAX_REST_RATIO);
    let leftMs = Math.min(responses * RESPONSE_MS, MAX_REST_MS);
    for (let seen = 0; leftMs >= MIN_REST_MS && seen < store.revision; leftMs -= STEP_MS) {
      seen = store.revision;
      yield Math.min(leftMs, STEP_MS);
    }
  }
}
