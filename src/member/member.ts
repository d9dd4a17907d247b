// One member of a cluster, as requests see it: `propose` a command, or `read` the state.
//
// Raft only orders bytes, and the store only applies changes. This folder joins them to each other,
// to the disk and to the peers. The member that a client asks is the write's origin:
//
//     origin B                           leader A                      follower C
//     batches put x, put y  ---------->  appends them as entry 8
//     syncs 8               <----------  syncs 8         ---------->   syncs 8
//     applies x, y                       applies x, y                  applies x, y
//     answers both clients
//
// Read in this order:
//
// 1. replica.ts: the turn of the event loop that drives all the rest.
// 2. entries.ts, proposer.ts, intake.ts: how a command gets into the log, exactly once.
// 3. applier.ts, commands.ts, state.ts: how the log becomes the state.
// 4. read-barrier.ts: what a linearizable read waits for.
// 5. disk-writes.ts, storage.ts: what goes to disk, and how a member starts from it.
// 6. leader-duties.ts: how time, which apply may not read, gets into the log.
// 7. replacement.ts, digest-check.ts: a state that is too old, damaged or wrong.
// 8. peer-host.ts, greeting.ts, peer-messages.ts: what peers say, and who may say it.
import type { Caller } from "../auth/caller.ts";
import { DamageError } from "../backend/database.ts";
import { OperatorError } from "../base/operator-error.ts";
import { packToKeep } from "../base/packing.ts";
import type { Work } from "../base/work.ts";
import { LeaseClock } from "../lease/lease-clock.ts";
import type { RosterChange } from "../membership/changes.ts";
import { formatId, toRoster } from "../membership/roster.ts";
import type { Roster } from "../membership/roster.ts";
import type { MemberId } from "../raft/types.ts";
import type { WatchableStore } from "../watch/watchable-store.ts";
import { Code, EtcdError, etcdError, isEtcdError } from "../wire/errors.ts";
import type { Headers } from "../wire/header.ts";
import { NO_BYTES } from "../wire/protobuf.ts";
import type { Publication } from "./commands.ts";
import { reclaim } from "./disk-writes.ts";
import { CommandKind, ENTRY_FORMAT, formatOf } from "./entries.ts";
import { requestTimeoutMs } from "./environment.ts";
import type { Environment, MemberOptions } from "./environment.ts";
import { peerHost } from "./peer-host.ts";
import type { Asker } from "./proposer.ts";
import { Replica } from "./replica.ts";
import type { State } from "./state.ts";
import { forceNewCluster, loadState, openLog } from "./storage.ts";
import type { Birth } from "./storage.ts";

export type Consistency = "linearizable" | "serializable";

export interface Boot {
  /** Asked only if the data folder is new. */
  readonly firstBoot: () => Promise<Birth>;
  readonly forceNewCluster?: boolean;
}

export class Member {
  readonly id: MemberId;
  readonly headers: Headers;
  readonly watchable: WatchableStore;
  /** For status, metrics and checks. Requests go through the methods here. */
  readonly replica: Replica;
  readonly #timeoutMs: number;
  #isRemoved = false;

  private constructor(replica: Replica) {
    this.id = replica.raft.id;
    this.headers = replica.headers;
    this.watchable = replica.watchable;
    this.replica = replica;
    this.#timeoutMs = requestTimeoutMs(replica.options);
  }

  static async start(
    environment: Environment,
    options: MemberOptions,
    boot: Boot,
  ): Promise<Member> {
    const { sizes, electionMs } = options;
    const leaseClock = new LeaseClock(environment.clock, electionMs);
    const log = await openLog(environment, sizes, boot.firstBoot);
    const state = await loadState(
      environment,
      sizes,
      () => leaseClock.now(),
      log.stored.base.index,
    );
    let { stored } = log;
    if (boot.forceNewCluster === true) {
      if (state instanceof DamageError) {
        throw new OperatorError(
          `--force-new-cluster: this member's state is damaged (${state.message})`,
        );
      }
      stored = await forceNewCluster(log, state.backend.durable);
    }
    const member = new Member(
      new Replica(environment, options, { wal: log.wal, stored, state, leaseClock }),
    );
    environment.network.start(peerHost(member, () => member.#leave()));
    void ignoringStop(member.#publish());
    void ignoringStop(
      member
        .until(() => member.roster.removed.includes(member.id), Infinity)
        .then(() => member.#leave()),
    );
    return member;
  }

  /** Rejects if the member must stop by itself. */
  get stopped(): Promise<void> {
    return this.replica.stopped;
  }

  /** As of the last applied entry. */
  get roster(): Roster {
    return toRoster(this.replica.applier.applied.configuration);
  }

  get isLearner(): boolean {
    return this.replica.raft.configuration.learners.includes(this.id);
  }

  /** Resolves with the encoded response, once the command is committed and applied here. */
  propose(
    kind: CommandKind,
    request: Buffer,
    caller: Caller = "nobody",
    asker?: Asker,
  ): Promise<Buffer> {
    return this.#propose(kind, request, caller, undefined, asker);
  }

  /** Members upgrade one at a time, and a command that one of them lacks would stop it. */
  allApply(kind: CommandKind): boolean {
    const format = formatOf(kind);
    if (format === 1) return true;
    const { raft, applier } = this.replica;
    const { voters, learners } = raft.configuration;
    return applier.state?.directory.allApply([...voters, ...learners], format) === true;
  }

  async changeRoster(change: RosterChange): Promise<void> {
    try {
      await this.#propose(CommandKind.ChangeRoster, NO_BYTES, "member", change);
    } catch (error) {
      // A member may hear of its own removal from a peer, and never see the entry.
      if (!(this.#isRemoved && change.kind === "remove" && change.id === this.id)) throw error;
    }
  }

  /** Runs `job` on a healthy state, in slices if it is long. It may be started over. */
  async read<Result>(
    consistency: Consistency,
    job: (state: State) => Work<Result>,
  ): Promise<Result> {
    const { replica } = this;
    if (replica.isStopped) throw etcdError("stopped");
    if (consistency === "linearizable") {
      replica.wake();
      await replica.barrier.wait();
    }
    for (;;) {
      const state = replica.applier.state ?? (await this.#healthyState());
      let unpin: (() => void) | undefined;
      try {
        // A snapshot or a repair may replace the state between two slices.
        for (const work = job(state); state === replica.applier.state;) {
          const step = work.next();
          if (step.done === true) return step.value;
          unpin ??= state.store.pin();
          await new Promise<void>((wake) => replica.environment.clock.soon(wake));
        }
      } catch (error) {
        if (!(error instanceof DamageError)) throw error;
        replica.onDamage(error);
      } finally {
        unpin?.();
      }
    }
  }

  /** Like `read`, for a job that is always short. */
  look<Result>(consistency: Consistency, job: (state: State) => Result): Promise<Result> {
    return this.read(consistency, (state) => finished(job(state)));
  }

  /** Waits for a rare event, such as the end of a sweep. */
  until(holds: () => boolean, timeoutMs: number = this.#timeoutMs): Promise<void> {
    return this.replica.waits.until(holds, timeoutMs);
  }

  /** Resolves once the database holds all that has been done so far. */
  async flushed(): Promise<State> {
    await this.until(this.replica.applier.requestFlush());
    return this.#healthyState();
  }

  /** Resolves once the garbage of a compaction is gone from the database. */
  async swept(revision: number): Promise<void> {
    const { applier } = this.replica;
    await this.until(() => (applier.state?.store.sweptRevision ?? -1) >= revision, Infinity);
    await this.flushed();
  }

  /** Resolves once all garbage has left the disk. */
  async defragment(): Promise<void> {
    await this.swept((await this.#healthyState()).store.sweepableRevision);
    const state = await this.#healthyState();
    if (!(await reclaim(this.replica, state))) throw etcdError("timeout");
  }

  async moveLeader(target: MemberId): Promise<void> {
    const { raft } = this.replica;
    if (!raft.isLeader) throw etcdError("notLeader");
    if (!raft.configuration.voters.includes(target)) throw etcdError("badTransferee");
    raft.transferLeadership(target);
    this.replica.wake();
    let mayRetry = true;
    await this.until(() => {
      // A transfer gives up on a target that needs a snapshot. Once that is in, it is worth a retry.
      if (mayRetry && !raft.transferring && (raft.matchOf(target) ?? -1) >= raft.commitIndex) {
        mayRetry = false;
        raft.transferLeadership(target);
      }
      return raft.leader === target;
    });
  }

  /** If this member leads, lets another take over, so that stopping costs the cluster nothing. */
  async handOver(): Promise<void> {
    const { raft, options } = this.replica;
    const successor = raft.bestSuccessor();
    if (successor === undefined) return;
    raft.transferLeadership(successor);
    this.replica.wake();
    const hasSuccessor = (): boolean => raft.leader !== undefined && !raft.isLeader;
    await ignoringStop(this.until(hasSuccessor, options.electionMs));
  }

  async stop(): Promise<void> {
    const { applier } = this.replica;
    // The log has everything anyway. This only shortens the next start.
    if (applier.state !== undefined) await ignoringStop(this.flushed());
    await this.replica.close();
  }

  #propose(
    kind: CommandKind,
    request: Buffer,
    caller: Caller,
    change: RosterChange | undefined,
    asker?: Asker,
  ): Promise<Buffer> {
    if (this.replica.isStopped) return Promise.reject(etcdError("stopped"));
    if (!this.allApply(kind)) {
      const why = "this request needs every member to run a newer release; finish the upgrade";
      return Promise.reject(new EtcdError(Code.FailedPrecondition, why));
    }
    this.replica.wake();
    return this.replica.proposer.propose({ kind, request, caller }, change, asker);
  }

  async #healthyState(): Promise<State> {
    const { applier } = this.replica;
    while (applier.state === undefined) await this.until(() => applier.state !== undefined);
    return applier.state;
  }

  /** Tells the cluster this member's name and client URLs. */
  async #publish(): Promise<void> {
    const { name, clientUrls } = this.replica.options;
    const publication: Publication = [this.id, { name, clientUrls, entryFormat: ENTRY_FORMAT }];
    const request = packToKeep(publication);
    for (;;) {
      try {
        await this.propose(CommandKind.Publish, request, "member");
        return;
      } catch (error) {
        if (!isEtcdError(error, "timeout")) throw error;
      }
    }
  }

  #leave(): void {
    if (this.#isRemoved) return;
    this.#isRemoved = true;
    const { environment, options, proposer } = this.replica;
    const why = `member ${formatId(this.id)} was removed from the cluster; to bring it back, empty its data folder and run "etcdctl member add"`;
    proposer.stop();
    // The delay lets last responses and a hand-over get out.
    environment.clock.after(2 * options.heartbeatMs, () =>
      this.replica.fail(new OperatorError(why)),
    );
  }
}

// oxlint-disable-next-line require-yield
function* finished<Result>(result: Result): Work<Result> {
  return result;
}

/** For waits that may end in a timeout or a stop, when neither matters. */
async function ignoringStop(wait: Promise<unknown>): Promise<void> {
  try {
    await wait;
  } catch (error) {
    if (!(error instanceof EtcdError)) throw error;
  }
}
