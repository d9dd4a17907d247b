/**
 * Tracks what the disk has. One write is in flight at a time, and the next takes all that came up
 * meanwhile: that is group commit, and it also makes writes finish in order.
 */
import { invariant } from "../base/invariant.ts";
import type { Log } from "./log.ts";
import type { Ballot, LogWrite } from "./types.ts";

export class Writer {
  durableBallot: Ballot;
  /** How long the write in flight has taken so far. */
  waitedTicks = 0;
  private inFlight: LogWrite | undefined;
  private readonly log: Log;

  constructor(log: Log, storedBallot: Ballot) {
    this.log = log;
    this.durableBallot = storedBallot;
  }

  tick(): void {
    if (this.inFlight) this.waitedTicks++;
  }

  take(ballot: Ballot): LogWrite | undefined {
    const { log } = this;
    if (this.inFlight) return undefined;
    const ballotDue = ballot !== this.durableBallot;
    if (!ballotDue && !log.restarting && log.writtenIndex === log.lastIndex) return undefined;
    this.inFlight = {
      ballot: ballotDue ? ballot : undefined,
      restartAt: log.restarting ? log.base : undefined,
      entries: log.between(Math.max(log.writtenIndex, log.base.index), log.lastIndex),
      // Past the durable index, a crash could leave the hint pointing at entries since replaced.
      commitIndex: Math.min(log.commitIndex, log.durableIndex),
    };
    log.writtenIndex = log.lastIndex;
    return this.inFlight;
  }

  finish(): void {
    const { log, inFlight } = this;
    invariant(inFlight !== undefined, "only a write in flight can finish");
    if (inFlight.ballot) this.durableBallot = inFlight.ballot;
    if (inFlight.restartAt) log.replacedBase = undefined;
    log.durableIndex = log.writtenIndex;
    this.inFlight = undefined;
    this.waitedTicks = 0;
  }
}
