// Checksums catch a disk that changes data. They cannot catch memory that does, or a bug. So each
// member also chains all its changes into a digest, and now and then asks its peers for theirs at
// the same index. The chain never heals, so a question at any later time exposes a divergence.
import { DamageError } from "../backend/database.ts";
import { toRoster } from "../membership/roster.ts";
import { majorityOf } from "../raft/membership.ts";
import type { Raft } from "../raft/raft.ts";
import type { MemberId } from "../raft/types.ts";
import { AlarmAction, AlarmType } from "../wire/messages.ts";
import { codecs } from "../wire/schema.ts";
import type { Applier } from "./applier.ts";
import { CommandKind } from "./entries.ts";
import type { PeerMessage } from "./peer-messages.ts";
import type { Replacement } from "./replacement.ts";

/** Members that are further apart than this many entries compare once they are closer. */
const REMEMBERED = 16_384;
const TICKS_PER_ROUND = 5;
/** How long a disagreement waits for silent voters to settle it. */
const ROUNDS_OF_PATIENCE = 6;

export interface DigestHost {
  readonly raft: Raft;
  readonly applier: Applier;
  readonly replacement: Replacement;
  readonly send: (to: MemberId, message: PeerMessage) => void;
  readonly propose: (kind: CommandKind, request: Buffer) => void;
}

export class DigestCheck {
  readonly #host: DigestHost;
  readonly #recent = new Uint32Array(REMEMBERED);
  #firstIndex = 0;
  #ticks = 0;
  #wantedIndex = Infinity;
  #indexAtLastTick = 0;
  #askedIndex: number | undefined;
  readonly #answers = new Map<MemberId, number>();
  /** Those whose last answer differed, and at which tick, while no majority says who is right. */
  readonly #dissenters = new Map<MemberId, number>();
  #disputedRounds = 0;

  constructor(host: DigestHost) {
    this.#host = host;
  }

  /** Such a state must not be copied: the copy would side with it, and outvote a sound one. */
  get isDisputed(): boolean {
    return this.#host.raft.configuration.voters.some((id) => this.#dissenters.has(id));
  }

  /** Asks for a round on all that is applied. The function tells if it has an answer, or is over. */
  requestRound(): () => boolean {
    const { raft, applier } = this.#host;
    const wanted = (this.#wantedIndex = applier.applied.index);
    const { state, isBetweenEntries } = applier;
    if (state !== undefined && isBetweenEntries) this.record(wanted, state.backend.digest, false);
    // An earlier question may have been about the same index.
    this.#askedIndex = undefined;
    // The question goes out within two ticks. With two voters, the asker is the only witness.
    const lastTick = this.#ticks + 2;
    return () =>
      raft.configuration.voters.length <= 2 ||
      this.#ticks > lastTick ||
      ((this.#askedIndex ?? -1) >= wanted && this.#answers.size > 1);
  }

  /** Nothing that is known of an earlier state holds for one that `isNew`. */
  record(index: number, digest: number, isNew: boolean): void {
    if (isNew) {
      this.#firstIndex = index;
      this.#askedIndex = undefined;
      this.#dissenters.clear();
    }
    this.#recent[index % REMEMBERED] = digest;
  }

  /** Asks about an index from a moment ago, which the others have most likely reached. */
  tick(): void {
    const { raft, applier, send } = this.#host;
    const index = this.#indexAtLastTick;
    this.#indexAtLastTick = applier.applied.index;
    const digest = this.#digestAt(index);
    const isDue = ++this.#ticks % TICKS_PER_ROUND === 0;
    const isWanted = index >= this.#wantedIndex;
    if (!(isDue || isWanted) || digest === undefined) return;
    if (isWanted) this.#wantedIndex = Infinity;
    if (this.#isAlarmed) this.#forgetSilentDissenters();
    this.#disputedRounds = this.isDisputed ? this.#disputedRounds + Number(isDue) : 0;
    this.#askedIndex = index;
    this.#answers.clear();
    this.#answers.set(raft.id, digest);
    for (const voter of raft.configuration.voters) {
      if (voter !== raft.id) send(voter, { kind: "askDigest", index });
    }
  }

  onQuestion(from: MemberId, index: number): void {
    const digest = this.#digestAt(index);
    if (digest !== undefined) this.#host.send(from, { kind: "digest", index, digest });
  }

  onAnswer(from: MemberId, index: number, digest: number): void {
    const { raft, applier, replacement, propose } = this.#host;
    if (index !== this.#askedIndex || applier.state === undefined) return;
    const answers = this.#answers.set(from, digest);
    const { voters } = raft.configuration;
    const answered = voters.filter((id) => answers.has(id));
    const majority = answered
      .map((id) => answered.filter((other) => answers.get(other) === answers.get(id)))
      .find((agreeing) => agreeing.length >= majorityOf(raft.configuration));
    const isOwn = (id: MemberId): boolean => answers.get(id) === answers.get(raft.id);
    if (majority?.every(isOwn) === true) return this.#dissenters.clear();
    // Under an alarm it is for the operator to say who is right.
    if (majority !== undefined && !this.#isAlarmed) {
      const { seats } = toRoster(raft.configuration);
      const suspects = seats.map(({ id }) => id).filter((id) => !majority.includes(id));
      const error = new DamageError(`it differs from most members' at index ${index}`);
      return replacement.repair(error, suspects);
    }
    if (isOwn(from)) this.#dissenters.delete(from);
    else this.#dissenters.set(from, this.#ticks);
    const isOverdue = !isOwn(from) && this.#disputedRounds >= ROUNDS_OF_PATIENCE;
    if (this.#isAlarmed || !(isOverdue || answered.length === voters.length)) return;
    // Nobody can tell which state is right, so none is overwritten.
    const alarm = { action: AlarmAction.ACTIVATE, memberID: raft.id, alarm: AlarmType.CORRUPT };
    propose(CommandKind.Alarm, codecs.AlarmRequest.encode(alarm));
  }

  get #isAlarmed(): boolean {
    return this.#host.applier.state?.alarms.isRaised(AlarmType.CORRUPT) === true;
  }

  /** So an operator ends a dispute by stopping the member that is wrong. */
  #forgetSilentDissenters(): void {
    for (const [id, tick] of this.#dissenters) {
      if (this.#ticks - tick > ROUNDS_OF_PATIENCE * TICKS_PER_ROUND) this.#dissenters.delete(id);
    }
  }

  #digestAt(index: number): number | undefined {
    const { state, applied } = this.#host.applier;
    const isKnown = index >= this.#firstIndex && index > applied.index - REMEMBERED;
    return state !== undefined && isKnown && index <= applied.index
      ? this.#recent[index % REMEMBERED]
      : undefined;
  }
}
