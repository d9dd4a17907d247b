// What falls due with time: leases expire, logins lapse and history is compacted. Applying an entry
// may not read a clock, so the leader reads its own, and proposes each of these as a command.
import type { Clock } from "../base/clock.ts";
import { packToKeep } from "../base/packing.ts";
import { ExpirySchedule } from "../lease/expiry.ts";
import type { LeaseClock } from "../lease/lease-clock.ts";
import type { Raft } from "../raft/raft.ts";
import { codecs } from "../wire/schema.ts";
import type { Applier } from "./applier.ts";
import { endedSessions } from "./auth-commands.ts";
import type { EpochEnd, Expiry } from "./commands.ts";
import { Compactor } from "./compactor.ts";
import type { CompactionPolicy } from "./compactor.ts";
import { CommandKind } from "./entries.ts";
import type { State } from "./state.ts";

/** How many leases one tick may expire, in one command. */
const EXPIRIES_PER_TICK = 4096;
const TICKS_PER_SESSION_SWEEP = 100;

export interface DutiesHost {
  readonly raft: Raft;
  readonly applier: Applier;
  readonly clock: Clock;
  readonly leaseClock: LeaseClock;
  readonly propose: (kind: CommandKind, request: Buffer) => void;
}

export class LeaderDuties {
  readonly #host: DutiesHost;
  readonly #compactor: Compactor | undefined;
  #schedule: ExpirySchedule | undefined;
  #ticks = 0;

  constructor(host: DutiesHost, autoCompaction: CompactionPolicy | undefined) {
    this.#host = host;
    this.#compactor = autoCompaction && new Compactor(autoCompaction, host.clock.now());
  }

  /** Followers tick too, so that they are ready to take over. */
  tick(): void {
    const { state } = this.#host.applier;
    this.#endLeases(state);
    if (state === undefined) return;
    this.#compact(state);
    if (++this.#ticks % TICKS_PER_SESSION_SWEEP === 0) this.#closeSessions(state);
  }

  #endLeases(state: State | undefined): void {
    const { raft, applier, leaseClock, propose } = this.#host;
    const { term, isLeader } = raft;
    const leases = isLeader ? state?.leases : undefined;
    if (isLeader) leaseClock.noteContact(term, true);
    if (this.#schedule?.leases !== leases) {
      this.#schedule?.close();
      this.#schedule = leases && new ExpirySchedule(leases);
    }
    // In the middle of an entry, a lease could yet be renewed under the index that it already has.
    if (this.#schedule === undefined || leaseClock.isInGrace || !applier.isBetweenEntries) return;
    const now = leaseClock.now();
    const due = this.#schedule.takeDue(now, EXPIRIES_PER_TICK);
    const expiry: Expiry = [term, due.map(({ id, renewedIndex }) => [id, renewedIndex])];
    if (due.length > 0) propose(CommandKind.LeaseExpire, packToKeep(expiry));
    const epoch = this.#schedule.takeEndedEpoch(now);
    if (epoch === undefined) return;
    propose(CommandKind.LeaseEpoch, packToKeep([term, epoch] satisfies EpochEnd));
  }

  #compact({ store }: State): void {
    const { raft, clock, propose } = this.#host;
    const revision = this.#compactor?.observe(clock.now(), store.revision);
    if (revision === undefined || revision <= store.compactRevision || !raft.isLeader) return;
    propose(CommandKind.Compact, codecs.CompactionRequest.encode({ revision }));
  }

  #closeSessions(state: State): void {
    const ended = this.#host.raft.isLeader ? endedSessions(state) : undefined;
    if (ended !== undefined) this.#host.propose(CommandKind.CloseSessions, ended);
  }
}
