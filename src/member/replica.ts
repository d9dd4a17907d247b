// The engine of a member. Whatever happens (a request, a frame, a tick, a finished write) only
// changes memory and asks for a turn. A turn then acts on all of it at once, which is where the
// batching comes from: one entry, one sync and one frame for each peer, however many clients.
import { DamageError } from "../backend/database.ts";
import { deferred } from "../base/deferred.ts";
import { InvariantError } from "../base/invariant.ts";
import { randomId } from "../base/random.ts";
import type { LeaseClock } from "../lease/lease-clock.ts";
import { formatId, toRoster } from "../membership/roster.ts";
import { Raft } from "../raft/raft.ts";
import type { Configuration, MemberId, StoredLog } from "../raft/types.ts";
import type { Wal } from "../wal/wal.ts";
import { WatchableStore } from "../watch/watchable-store.ts";
import { Headers } from "../wire/header.ts";
import { Applier } from "./applier.ts";
import { DigestCheck } from "./digest-check.ts";
import { explainWriteFailure, flushState, writeLog } from "./disk-writes.ts";
import type { CommandKind } from "./entries.ts";
import { TICK_MS, requestTimeoutMs } from "./environment.ts";
import type { Environment, MemberOptions } from "./environment.ts";
import { Intake } from "./intake.ts";
import { Invitations } from "./invitations.ts";
import { LeaderDuties } from "./leader-duties.ts";
import { encodeFrames } from "./peer-messages.ts";
import type { PeerMessage } from "./peer-messages.ts";
import { Proposer } from "./proposer.ts";
import { ReadBarrier } from "./read-barrier.ts";
import { reconfigure } from "./reconfiguration.ts";
import { Replacement } from "./replacement.ts";
import type { State } from "./state.ts";
import { loadState } from "./storage.ts";
import { throttled } from "./throttle.ts";
import { Waits } from "./waits.ts";

/** Deadlines and repeats need no finer clock than this. */
const SLOW_TICKS = 10;

export interface Storage {
  readonly wal: Wal;
  readonly stored: StoredLog;
  readonly state: State | DamageError;
  readonly leaseClock: LeaseClock;
}

export class Replica {
  readonly environment: Environment;
  readonly options: MemberOptions;
  readonly wal: Wal;
  readonly raft: Raft;
  readonly headers: Headers;
  readonly proposer: Proposer;
  readonly barrier: ReadBarrier;
  readonly applier: Applier;
  readonly replacement: Replacement;
  readonly watchable: WatchableStore;
  readonly waits: Waits;
  readonly digests: DigestCheck;
  /** The peers that there is a link to. */
  readonly linked = new Set<MemberId>();
  leaderChanges = 0;
  /** Undefined while there is a leader. */
  leaderlessSinceMs: number | undefined;
  isStopped = false;

  readonly #leaseClock: LeaseClock;
  readonly #duties: LeaderDuties;
  readonly #intake: Intake;
  readonly #invitations: Invitations;
  readonly #outbox = new Map<MemberId, PeerMessage[]>();
  readonly #stopped = deferred();
  #isTurnDue = false;
  #ticks = 0;
  #cancelTick = (): void => {};
  #writing: Promise<void> | undefined;
  #knownLeaderTerm = 0;
  #knownConfiguration: Configuration | undefined;

  constructor(environment: Environment, options: MemberOptions, storage: Storage) {
    const { clock, random } = environment;
    const { wal, stored, state, leaseClock } = storage;
    const { clusterId, memberId } = wal.identity;
    const applied = state instanceof DamageError ? stored.base : state.backend.durable;
    const ticks = (ms: number): number => Math.max(1, Math.round(ms / TICK_MS));
    const electionTicks = ticks(options.electionMs);
    const heartbeatTicks = ticks(options.heartbeatMs);
    const raft = new Raft({ id: memberId, electionTicks, heartbeatTicks, random }, stored, applied);
    const session = randomId(random);
    const send = (to: MemberId, message: PeerMessage): void => this.#send(to, message);
    const propose = (kind: CommandKind, request: Buffer): void =>
      this.proposeAndForget(kind, request);
    const wake = (): void => this.wake();

    this.environment = environment;
    this.options = options;
    this.wal = wal;
    this.raft = raft;
    this.headers = new Headers(clusterId, memberId, () => raft.term);
    this.proposer = new Proposer(session, clock, requestTimeoutMs(options));
    this.barrier = new ReadBarrier(session, clock, requestTimeoutMs(options));
    this.waits = new Waits(clock);
    this.watchable = new WatchableStore({ clock, onDamage: (error) => this.#onDamageSoon(error) });
    this.applier = new Applier(
      {
        clock,
        sizes: options.sizes,
        headers: this.headers,
        proposer: this.proposer,
        notifyWatchers: () => this.watchable.notify(),
        onApplied: (index, digest, isNew) => this.digests.record(index, digest, isNew),
        flush: (current, at) => flushState(this, current, at),
        wake,
      },
      applied,
    );
    const { applier, proposer, watchable } = this;
    this.replacement = new Replacement({
      environment,
      clusterId,
      raft,
      applier,
      proposer,
      watchable,
      send,
      wake,
      loadState: () =>
        loadState(environment, options.sizes, () => leaseClock.now(), applier.applied.index),
      fail: (error) => this.fail(explainWriteFailure(environment.stateHome.path, error)),
    });
    this.#leaseClock = leaseClock;
    this.#duties = new LeaderDuties(
      { raft, applier, clock, leaseClock, propose },
      options.autoCompaction,
    );
    this.#intake = new Intake(raft, {
      isSwamped: () => this.#isSwamped,
      reconfigure: (change) => reconfigure(change, this),
    });
    this.#invitations = new Invitations(raft, send);
    this.digests = new DigestCheck({
      raft,
      applier,
      replacement: this.replacement,
      send,
      propose,
    });
    this.leaderlessSinceMs = clock.now();
    this.replacement.adopt(state);
    this.#tick();
  }

  /** Rejects if the member must stop by itself. */
  get stopped(): Promise<void> {
    return this.#stopped.promise;
  }

  wake(): void {
    if (this.#isTurnDue) return;
    this.#isTurnDue = true;
    this.environment.clock.soon(this.#turn);
  }

  /** For commands that are proposed again for as long as they are needed. */
  proposeAndForget(kind: CommandKind, request: Buffer): void {
    this.proposer.propose({ kind, request, caller: "member" }).catch(() => {});
    this.wake();
  }

  receive(from: MemberId, message: PeerMessage): void {
    if (this.isStopped) return;
    this.wake();
    switch (message.kind) {
      case "propose": {
        const refusal = this.#intake.receive(message);
        return refusal && this.#send(from, refusal);
      }
      case "refuse":
        return this.proposer.onRefused(message);
      case "fetchState":
        return this.replacement.onFetchState(from, message);
      case "stateFetched":
        return this.#invitations.close(from, message.ok);
      case "askDigest":
        return this.digests.onQuestion(from, message.index);
      case "digest":
        return this.digests.onAnswer(from, message.index, message.digest);
      case "append":
        if (message.term >= this.raft.term) this.#leaseClock.noteContact(message.term, false);
        return this.raft.step(from, this.#isSwamped ? throttled(message, this.raft) : message);
      case "campaignNow":
        this.#leaseClock.noteHandOver(message.term);
        return this.raft.step(from, message);
      case "vote":
        // Else a bystander would start a grace, and keep it if it were handed the lead in turn.
        if (message.transfer) this.#leaseClock.noteHandOver(message.term - 1);
        return this.raft.step(from, message);
      default:
        return this.raft.step(from, message);
    }
  }

  onConnected(peer: MemberId): void {
    this.linked.add(peer);
    this.raft.peerConnected(peer);
    if (peer === this.raft.leader) this.#retryWithLeader();
    this.wake();
  }

  onClosed(peer: MemberId): void {
    this.linked.delete(peer);
    this.raft.peerClosed(peer);
    this.#invitations.close(peer, false);
    this.wake();
  }

  /** Damage was met in the current state. */
  onDamage(error: DamageError): void {
    if (this.applier.state !== undefined) this.replacement.repair(error);
  }

  /** Watchers are served from within an entry, and the state cannot be taken from under that. */
  #onDamageSoon(error: DamageError): void {
    const { state } = this.applier;
    this.environment.clock.soon(() => {
      if (!this.isStopped && state === this.applier.state) this.onDamage(error);
    });
  }

  /** Stops at once, and touches the disk no more. */
  fail(error: unknown): void {
    this.#halt();
    this.#stopped.reject(error instanceof Error ? error : new InvariantError(String(error)));
  }

  async close(): Promise<void> {
    this.#halt();
    await Promise.all([this.replacement.stop(), this.#writing]);
    await this.wal.close();
    this.#stopped.resolve();
  }

  #halt(): void {
    this.isStopped = true;
    this.#cancelTick();
    this.proposer.stop();
    this.barrier.stop();
    this.waits.stop();
  }

  readonly #tick = (): void => {
    if (this.isStopped) return;
    this.#cancelTick = this.environment.clock.after(TICK_MS, this.#tick);
    this.raft.tick();
    this.proposer.tick();
    this.replacement.tick();
    this.#duties.tick();
    this.waits.check();
    if (++this.#ticks % SLOW_TICKS === 0) {
      this.proposer.checkDeadlines();
      this.barrier.checkDeadlines();
      this.#invitations.repeat();
      this.digests.tick();
    }
    this.wake();
  };

  readonly #turn = (): void => {
    if (this.isStopped) return;
    const { raft, applier, barrier } = this;
    this.#noticeChanges();
    this.#askLeader();
    // The leader's own sync overlaps with its followers'.
    const write = raft.takeWrite();
    if (write !== undefined) this.#writing = writeLog(this, write);
    for (const { to, message } of raft.takeMessages()) this.#send(to, message);
    this.#invitations.sendNew();
    for (const [to, messages] of this.#outbox) {
      encodeFrames(messages, (frame) => this.environment.network.send(to, frame));
    }
    this.#outbox.clear();
    this.#isTurnDue = false;

    applier.enqueue(raft.takeCommitted());
    try {
      applier.step();
    } catch (error) {
      if (!(error instanceof DamageError)) throw error;
      this.onDamage(error);
    }
    for (const { id, index } of raft.takeReads()) barrier.onAnswer(id, index);
    if (applier.state !== undefined) barrier.onApplied(applier.applied.index);
    // What just finished may have made room for requests that were waiting.
    const canPropose = raft.leader !== undefined && this.proposer.canSend(raft.term);
    if (canPropose || barrier.canAsk) this.wake();
  };

  #askLeader(): void {
    const { raft } = this;
    const { leader } = raft;
    const question = this.barrier.takeQuestion();
    if (question !== undefined) raft.read(question);
    if (leader === undefined) return;
    for (const propose of this.proposer.takeMessages(raft.term)) {
      if (leader !== raft.id) {
        this.#send(leader, propose);
        continue;
      }
      const refusal = this.#intake.receive(propose);
      if (refusal !== undefined) this.proposer.onRefused(refusal);
    }
  }

  #send(to: MemberId, message: PeerMessage): void {
    const messages = this.#outbox.get(to);
    if (messages === undefined) this.#outbox.set(to, [message]);
    else messages.push(message);
    this.wake();
  }

  #noticeChanges(): void {
    const { raft, environment } = this;
    const { leader, term, configuration } = raft;
    if (leader === undefined) {
      this.leaderlessSinceMs ??= environment.clock.now();
    } else if (this.leaderlessSinceMs !== undefined || term !== this.#knownLeaderTerm) {
      this.leaderlessSinceMs = undefined;
      this.#retryWithLeader();
      if (term !== this.#knownLeaderTerm) {
        this.leaderChanges++;
        environment.logger.info({ leader: formatId(leader), term }, "a leader was elected");
      }
      this.#knownLeaderTerm = term;
    }
    if (configuration !== this.#knownConfiguration) {
      this.#knownConfiguration = configuration;
      environment.network.setPeers(
        toRoster(configuration).seats.filter(({ id }) => id !== raft.id),
      );
    }
  }

  #retryWithLeader(): void {
    this.proposer.repeatAll();
    this.barrier.askAgain();
  }

  get #isSwamped(): boolean {
    return this.applier.unappliedBytes > this.options.sizes.maxUnappliedBytes;
  }
}
