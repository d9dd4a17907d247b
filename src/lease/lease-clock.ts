import type { Clock } from "../base/clock.ts";

/** Time as leases count it. It stands still while the cluster cannot take a renewal. */
export class LeaseClock {
  readonly #clock: Clock;
  readonly #electionMs: number;
  #uncountedMs = 0;
  #lastContactMs: number;
  #term = 0;
  #handedOverTerm = -1;
  #graceEndsMs = 0;

  constructor(clock: Clock, electionMs: number) {
    this.#clock = clock;
    this.#electionMs = electionMs;
    this.#lastContactMs = clock.now();
  }

  now(): number {
    return this.#clock.now() - this.#uncountedMs;
  }

  /** Clients are still finding their way back after an outage, so nothing may expire. */
  get isInGrace(): boolean {
    return this.#clock.now() < this.#graceEndsMs;
  }

  /** The leader of `term` has asked some member to succeed it. */
  noteHandOver(term: number): void {
    this.#handedOverTerm = term;
  }

  /** This member has just heard from the leader of `term`, or `isLeader` itself. */
  noteContact(term: number, isLeader: boolean): void {
    const now = this.#clock.now();
    const silenceMs = now - this.#lastContactMs;
    const isNewTerm = term !== this.#term;
    // A leader that was frozen took no renewals either, even if nobody replaced it.
    if (isNewTerm || (isLeader && silenceMs > this.#electionMs)) {
      this.#uncountedMs += silenceMs;
      const wasHandedOver = isNewTerm && term === this.#handedOverTerm + 1;
      if (!wasHandedOver) this.#graceEndsMs = now + 2 * this.#electionMs;
    }
    this.#term = term;
    this.#lastContactMs = now;
  }
}
