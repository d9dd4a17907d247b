import { ownCopy } from "../base/bytes.ts";
import { ExpirySchedule } from "../lease/expiry.ts";
import type { LeaseClock } from "../lease/lease-clock.ts";
import type { Raft } from "../raft/raft.ts";
import type { Applier } from "./applier.ts";
import type { EpochEnd, Expiry } from "./commands.ts";
import { CommandKind, viewPackr } from "./entries.ts";

/** How many leases one tick may expire, in one command. */
const EXPIRIES_PER_TICK = 4096;

/** What a leader does about leases: it proposes expiries, and advances the epoch. */
export class LeaseDuties {
  readonly #raft: Raft;
  readonly #applier: Applier;
  readonly #time: LeaseClock;
  readonly #propose: (kind: CommandKind, request: Buffer) => void;
  #schedule: ExpirySchedule | undefined;

  constructor(
    raft: Raft,
    applier: Applier,
    time: LeaseClock,
    propose: (kind: CommandKind, request: Buffer) => void,
  ) {
    this.#raft = raft;
    this.#applier = applier;
    this.#time = time;
    this.#propose = propose;
  }

  tick(): void {
    const { term, isLeader } = this.#raft;
    const leases = isLeader ? this.#applier.state?.leases : undefined;
    if (isLeader) this.#time.noteContact(term, true);
    if (this.#schedule?.leases !== leases) {
      this.#schedule?.close();
      this.#schedule = leases && new ExpirySchedule(leases);
    }
    // In the middle of an entry, a lease could yet be renewed under the index that it already has.
    if (this.#schedule === undefined || this.#time.isInGrace || !this.#applier.isBetweenEntries)
      return;
    const now = this.#time.now();
    const due = this.#schedule.takeDue(now, EXPIRIES_PER_TICK);
    if (due.length > 0) {
      this.#decide(CommandKind.LeaseExpire, [
        term,
        due.map((each) => [each.id, each.renewedIndex]),
      ]);
    }
    const epoch = this.#schedule.takeEndedEpoch(now);
    if (epoch !== undefined) this.#decide(CommandKind.LeaseEpoch, [term, epoch]);
  }

  #decide(kind: CommandKind, decision: Expiry | EpochEnd): void {
    this.#propose(kind, ownCopy(viewPackr.pack(decision)));
  }
}
