// Gets this member's commands into the log exactly once.
//
// A batch that was sent may commit at any later time, so it is never proposed anew on a guess. But
// it names its term, and that term's leader appends a session's batches only in rising order
// (intake.ts). So the log itself shows when one is lost for good:
//
//     sent:     #7 in term 4, #8 in term 4
//     applied:  #8                         #7 can no longer be appended
//     applied:  any entry of term 5        no entry of term 4 can follow
//
// Its commands then go in a new batch, and the client sees only a short delay.
import { MiB } from "../base/bytes.ts";
import type { Clock } from "../base/clock.ts";
import type { RosterChange } from "../membership/changes.ts";
import type { Recipient } from "../mvcc/results.ts";
import { etcdError } from "../wire/errors.ts";
import type { EtcdError } from "../wire/errors.ts";
import { CommandKind, encodeBatch } from "./entries.ts";
import type { BatchId, Command } from "./entries.ts";
import type { Propose, Refuse } from "./peer-messages.ts";

const BATCH_COMMANDS = 1024;
const BATCH_BYTES = MiB;
/** This many may be on their way before commands start to gather. */
const EAGER_BATCHES = 2;
/** Past this much sent and not applied, commands wait here. */
const WINDOW_BYTES = 8 * MiB;
/** Past either of these waiting, clients are refused. */
export const MAX_WAITING_COMMANDS = 50_000;
export const MAX_WAITING_BYTES: number = 256 * MiB;
/** How long to wait for a sign of a batch before repeating it, in case its frame was dropped. */
const REPEAT_MS = 1000;

/**
 * These pass every limit and go first, so that overload cannot make leases lapse or linger, or keep
 * a member from announcing itself.
 */
const URGENT = new Set([CommandKind.LeaseRenew, CommandKind.LeaseExpire, CommandKind.Publish]);

/** Whoever waits for the response. */
export interface Asker extends Recipient {
  readonly writeTimeoutMs?: number;
}

export interface Proposal extends Command {
  readonly asker: Asker | undefined;
  readonly change: RosterChange | undefined;
  readonly deadlineMs: number;
  readonly resolve: (response: Buffer) => void;
  readonly reject: (error: EtcdError) => void;
  isSettled: boolean;
}

interface SentBatch {
  readonly message: Propose;
  readonly proposals: readonly Proposal[];
  repeatAtMs: number;
}

export class Proposer {
  readonly session: bigint;
  waitingCommands = 0;
  failedCommands = 0;

  readonly #clock: Clock;
  readonly #timeoutMs: number;
  #sequence = 0;
  #urgent: Proposal[] = [];
  #queue: Proposal[] = [];
  /** In order of sequence, and so of term. */
  #sent: SentBatch[] = [];
  #sentBytes = 0;
  #waitingBytes = 0;
  /** The term whose leader was busy. It is left alone until the next tick. */
  #busyTerm: number | undefined;
  #isRepeatDue = false;
  #hasSentSinceTick = false;

  constructor(session: bigint, clock: Clock, timeoutMs: number) {
    this.session = session;
    this.#clock = clock;
    this.#timeoutMs = timeoutMs;
  }

  /** Resolves with the response once the command is applied here. */
  propose(
    { kind, request, caller }: Command,
    change?: RosterChange,
    asker?: Asker,
  ): Promise<Buffer> {
    const isFull =
      this.waitingCommands >= MAX_WAITING_COMMANDS || this.#waitingBytes >= MAX_WAITING_BYTES;
    if (isFull && !URGENT.has(kind)) return Promise.reject(etcdError("tooManyRequests"));
    this.waitingCommands++;
    this.#waitingBytes += request.length;
    const deadlineMs = this.#clock.now() + (asker?.writeTimeoutMs ?? this.#timeoutMs);
    return new Promise((resolve, reject) => {
      const isSettled = false;
      const proposal = {
        kind,
        request,
        caller,
        change,
        asker,
        deadlineMs,
        resolve,
        reject,
        isSettled,
      };
      (isUrgent(proposal) ? this.#urgent : this.#queue).push(proposal);
    });
  }

  /** What to send to the leader of `term` now. */
  takeMessages(term: number): Propose[] {
    const messages = this.#isRepeatDue ? this.#takeRepeats(term) : [];
    while (this.canSend(term)) {
      messages.push(this.#takeBatch(this.#urgent.length > 0 ? this.#urgent : this.#queue, term));
    }
    return messages;
  }

  canSend(term: number): boolean {
    if (term === this.#busyTerm) return false;
    if (this.#urgent.length > 0) return true;
    if (this.#queue.length === 0 || this.#sentBytes >= WINDOW_BYTES) return false;
    // An entry costs as much as dozens of commands in it. So commands gather while earlier
    // batches are on their way, though never past the next tick, which keeps a long link full.
    const isWorthAnEntry = this.#waitingBytes - this.#sentBytes >= BATCH_BYTES;
    return this.#sent.length < EAGER_BATCHES || !this.#hasSentSinceTick || isWorthAnEntry;
  }

  /** Call it for every entry, before its commands. Returns them, if this member proposed them. */
  onEntry(term: number, batch: BatchId | undefined): readonly Proposal[] | undefined {
    const sequence = batch?.session === this.session ? batch.sequence : 0;
    const isLost = ({ message }: SentBatch): boolean =>
      message.term < term || (message.term === term && message.sequence < sequence);
    if (this.#sent.length > 0 && isLost(this.#sent[0]!)) this.#requeue(this.#remove(isLost));
    if (sequence === 0) return undefined;
    return this.#remove(({ message }) => message.sequence === sequence);
  }

  onRefused({ session, sequence, error }: Refuse): void {
    if (session !== this.session) return;
    const batch = this.#sent.find(({ message }) => message.sequence === sequence);
    if (batch === undefined) return;
    const proposals = this.#remove((each) => each === batch);
    if (error !== undefined) return this.#failAll(proposals, error);
    this.#busyTerm = batch.message.term;
    this.#requeue(proposals);
  }

  /** Frames to the leader may have been lost. Repeating a batch under its own ID is always safe. */
  repeatAll(): void {
    for (const batch of this.#sent) batch.repeatAtMs = 0;
    this.#isRepeatDue = true;
  }

  /** A snapshot has taken the place of entries, so the fate of what was sent cannot be known. */
  abandonSent(): void {
    this.#failAll(
      this.#remove(() => true),
      etcdError("timeout"),
    );
  }

  stop(): void {
    const all = [...this.#remove(() => true), ...this.#urgent.splice(0), ...this.#queue.splice(0)];
    this.#failAll(all, etcdError("stopped"));
  }

  tick(): void {
    this.#busyTerm = undefined;
    this.#hasSentSinceTick = false;
  }

  /** Fails what has waited too long. Its outcome is unknown, as the error says. */
  checkDeadlines(): void {
    const now = this.#clock.now();
    const all = [this.#urgent, this.#queue, ...this.#sent.map(({ proposals }) => proposals)];
    const late = all.flat().filter(({ deadlineMs, isSettled }) => deadlineMs <= now && !isSettled);
    this.#isRepeatDue = this.#sent.length > 0;
    if (late.length === 0) return;
    this.#failAll(late, etcdError("timeout"));
    this.#urgent = this.#urgent.filter(isWaiting);
    this.#queue = this.#queue.filter(isWaiting);
    this.#remove(({ proposals }) => !proposals.some(isWaiting));
  }

  settle(proposal: Proposal, outcome: Buffer | EtcdError): void {
    if (proposal.isSettled) return;
    proposal.isSettled = true;
    this.waitingCommands--;
    this.#waitingBytes -= proposal.request.length;
    if (outcome instanceof Error) proposal.reject(outcome);
    else proposal.resolve(outcome);
  }

  #takeBatch(queue: Proposal[], term: number): Propose {
    // A change of members travels alone, because the leader may refuse it.
    const { change } = queue[0]!;
    let count = 1;
    for (let bytes = queue[0]!.request.length; change === undefined && count < BATCH_COMMANDS;) {
      const next = queue[count];
      if (next === undefined || next.change !== undefined) break;
      if ((bytes += next.request.length) > BATCH_BYTES) break;
      count++;
    }
    const commands = queue.splice(0, count);
    const { session } = this;
    const sequence = ++this.#sequence;
    const data = encodeBatch({ session, sequence, commands });
    const message: Propose = { kind: "propose", term, session, sequence, data, change };
    this.#sent.push({ message, proposals: commands, repeatAtMs: this.#clock.now() + REPEAT_MS });
    this.#sentBytes += data.length;
    this.#hasSentSinceTick = true;
    return message;
  }

  #takeRepeats(term: number): Propose[] {
    const now = this.#clock.now();
    const due = this.#sent.filter(
      (batch) => batch.message.term === term && batch.repeatAtMs <= now,
    );
    for (const batch of due) batch.repeatAtMs = now + REPEAT_MS;
    this.#isRepeatDue = false;
    return due.map(({ message }) => message);
  }

  #remove(test: (batch: SentBatch) => boolean): Proposal[] {
    const proposals: Proposal[] = [];
    this.#sent = this.#sent.filter((batch) => {
      if (!test(batch)) return true;
      this.#sentBytes -= batch.message.data.length;
      proposals.push(...batch.proposals);
      return false;
    });
    return proposals;
  }

  #requeue(proposals: readonly Proposal[]): void {
    const waiting = proposals.filter(isWaiting);
    this.#urgent = waiting.filter(isUrgent).concat(this.#urgent);
    this.#queue = waiting.filter((proposal) => !isUrgent(proposal)).concat(this.#queue);
  }

  #failAll(proposals: readonly Proposal[], error: EtcdError): void {
    this.failedCommands += proposals.filter(isWaiting).length;
    for (const proposal of proposals) this.settle(proposal, error);
  }
}

const isWaiting = ({ isSettled }: Proposal): boolean => !isSettled;
const isUrgent = ({ kind }: Command): boolean => URGENT.has(kind);
