// Replaces the state with a peer's copy, for one of two reasons:
//
// - A snapshot: this member is behind the leader's log. Raft's own log restarts at the copy.
// - A repair: this member's state is damaged. The log is sound, so it stays, and goes on taking
//   entries meanwhile. Any healthy peer will do.
//
// The copy is built beside the old state, and takes its place in one step that survives a crash.
import { Backend } from "../backend/backend.ts";
import { DamageError } from "../backend/database.ts";
import { OperatorError } from "../base/operator-error.ts";
import { formatId, toRoster } from "../membership/roster.ts";
import type { Raft } from "../raft/raft.ts";
import type { Checkpoint, MemberId } from "../raft/types.ts";
import type { WatchableStore } from "../watch/watchable-store.ts";
import type { Applier } from "./applier.ts";
import type { Environment } from "./environment.ts";
import { fetchState } from "./fetching.ts";
import type { FetchState, PeerMessage } from "./peer-messages.ts";
import { PeerError } from "./peer-network.ts";
import type { PeerAddress } from "./peer-network.ts";
import type { Proposer } from "./proposer.ts";
import type { State } from "./state.ts";

const RETRY_MS = 200;

export interface ReplacementHost {
  readonly environment: Environment;
  readonly clusterId: bigint;
  readonly raft: Raft;
  readonly applier: Applier;
  readonly proposer: Proposer;
  readonly watchable: WatchableStore;
  loadState(): Promise<State | DamageError>;
  send(to: MemberId, message: PeerMessage): void;
  wake(): void;
  fail(error: unknown): void;
}

interface Damage {
  /** The copy must be at least this new, or readers could see time run backwards. */
  readonly index: number;
  /** These may hold the same wrong state, so they are not asked. */
  readonly suspects: readonly MemberId[];
  attempts: number;
  retryAtMs: number;
}

export class Replacement {
  /** Until this resolves, the state on disk is still the old one, and needs the old log. */
  swapped: Promise<void> = Promise.resolve();

  readonly #host: ReplacementHost;
  #damage: Damage | undefined;
  #running: Promise<void> | undefined;
  #released: Promise<void> = Promise.resolve();
  #isStopped = false;
  #hasWarned = false;

  constructor(host: ReplacementHost) {
    this.#host = host;
  }

  get isDamaged(): boolean {
    return this.#damage !== undefined;
  }

  /** Starts serving a state that was just loaded, or starts its repair. */
  adopt(loaded: State | DamageError): void {
    if (loaded instanceof DamageError) return this.repair(loaded);
    this.#damage = undefined;
    this.#hasWarned = false;
    this.#host.applier.adopt(loaded);
    this.#host.watchable.attach(loaded.store);
  }

  repair(error: DamageError, suspects: readonly MemberId[] = []): void {
    const { raft, applier, environment } = this.#host;
    // Only peers can tell that a state differs from theirs, so a restart would serve it again.
    this.#release(suspects.length > 0 ? error.message : undefined);
    const index = Math.max(applier.applied.index, raft.commitIndex);
    this.#damage = { index, suspects, attempts: 0, retryAtMs: 0 };
    if (toRoster(raft.configuration).seats.length > 1) {
      environment.logger.error({ cause: error.message }, "the state is damaged; repairing it");
      return;
    }
    this.#host.fail(
      new OperatorError(
        `the state in ${environment.stateHome.path} is damaged (${error.message}) and there is ` +
          `no other member to repair it from; restore a backup with "quorate snapshot restore"`,
      ),
    );
  }

  tick(): void {
    const { raft, environment } = this.#host;
    const damage = this.#damage;
    if (damage === undefined) return;
    // A leader without a state could serve no snapshot and judge no lease.
    const successor = raft.transferring ? undefined : raft.bestSuccessor();
    if (successor !== undefined) raft.transferLeadership(successor);
    if (this.#running !== undefined || environment.clock.now() < damage.retryAtMs) return;
    const sources = toRoster(raft.configuration).seats.filter(
      ({ id }) => id !== raft.id && !damage.suspects.includes(id),
    );
    const source = sources[damage.attempts++ % sources.length];
    if (source === undefined) return;
    this.#run(async () => {
      await this.#replace(source, damage.index, () => true);
      damage.retryAtMs = environment.clock.now() + RETRY_MS;
    });
  }

  onFetchState(leader: MemberId, { term, index, peerUrls }: FetchState): void {
    const { raft, applier, proposer } = this.#host;
    const report = (ok: boolean): void => this.#host.send(leader, { kind: "stateFetched", ok });
    if (this.#running !== undefined) return;
    if (term < raft.term || raft.commitIndex >= index) return report(term === raft.term);
    const install = (at: Checkpoint): boolean => {
      this.#host.wake();
      if (!raft.offerSnapshot(leader, term, at)) return false;
      this.#release();
      applier.skipTo(at);
      proposer.abandonSent();
      return true;
    };
    this.#run(async () => report(await this.#replace({ id: leader, peerUrls }, index, install)));
  }

  /** Closes the state for good. */
  async stop(): Promise<void> {
    this.#isStopped = true;
    await this.#running;
    this.#release();
    await this.#released;
  }

  #run(task: () => Promise<void>): void {
    this.#running = task()
      .catch((error: unknown) => this.#host.fail(error))
      .finally(() => (this.#running = undefined));
  }

  async #replace(
    source: PeerAddress,
    index: number,
    accept: (at: Checkpoint) => boolean,
  ): Promise<boolean> {
    const { applier, environment } = this.#host;
    const at = await this.#stage(source, index);
    const isNewEnough = at !== undefined && at.index >= Math.max(index, applier.applied.index);
    if (this.#isStopped || !isNewEnough || !accept(at)) {
      await environment.stateHome.discard();
      return false;
    }
    await (this.swapped = this.#released.then(() => environment.stateHome.promote()));
    this.adopt(await this.#host.loadState());
    environment.logger.info(
      { from: formatId(source.id), index: at.index },
      "installed a peer's state",
    );
    return true;
  }

  async #stage({ id, peerUrls }: PeerAddress, index: number): Promise<Checkpoint | undefined> {
    const { environment, clusterId } = this.#host;
    const staged = await environment.stateHome.stage();
    try {
      const records = fetchState(environment.network, peerUrls, clusterId, index);
      return await Backend.import(staged, this.#untilStopped(records));
    } catch (error) {
      if (!(error instanceof PeerError || error instanceof DamageError)) throw error;
      const facts = { from: formatId(id), cause: error.message };
      environment.logger[this.#hasWarned ? "debug" : "warn"](
        facts,
        "could not fetch a peer's state",
      );
      this.#hasWarned = true;
      return undefined;
    } finally {
      await staged.close();
    }
  }

  async *#untilStopped<T>(items: AsyncIterable<T>): AsyncIterable<T> {
    for await (const item of items) {
      if (this.#isStopped) throw new PeerError("this member is stopping");
      yield item;
    }
  }

  #release(condemnation?: string): void {
    const { applier, watchable } = this.#host;
    const { state } = applier;
    if (state === undefined) return;
    watchable.detach();
    this.#released = applier.release().then(async () => {
      if (condemnation !== undefined) await state.backend.condemn(condemnation);
      await state.backend.close();
    });
    this.#released.catch((error: unknown) => this.#host.fail(error));
  }
}
