// What a member reports for /metrics.
import { Histogram } from "../base/histogram.ts";
import type { Member } from "../member/member.ts";
import { databaseSize } from "../member/space.ts";

/** How long syncs took, by what they wrote. */
export class SyncDurations {
  readonly log = new Histogram();
  readonly state = new Histogram();
}

/** Read once for each scrape. Counts start from zero with the process. */
export interface MemberMetrics {
  readonly hasLeader: boolean;
  readonly isLeader: boolean;
  readonly isLearner: boolean;
  readonly leaderChanges: number;
  readonly commitIndex: number;
  readonly appliedIndex: number;
  readonly proposalsPending: number;
  readonly proposalsFailed: number;
  readonly quotaBytes: number;
  readonly dbSizeBytes: number;
  readonly revision: number;
  readonly compactRevision: number;
  readonly keys: number;
  readonly watchStreams: number;
  readonly watchers: number;
  /** Those that are unsynced or victims. */
  readonly slowWatchers: number;
  readonly syncs: SyncDurations;
}

export function memberMetrics(member: Member, syncs: SyncDurations): MemberMetrics {
  const { raft, applier, proposer, leaderChanges, watchable } = member.replica;
  const { state } = applier;
  return {
    hasLeader: raft.leader !== undefined,
    isLeader: raft.isLeader,
    isLearner: member.isLearner,
    leaderChanges,
    commitIndex: raft.commitIndex,
    appliedIndex: applier.applied.index,
    proposalsPending: proposer.waitingCommands,
    proposalsFailed: proposer.failedCommands,
    quotaBytes: member.replica.options.sizes.quotaBytes,
    dbSizeBytes: state === undefined ? 0 : databaseSize(state),
    revision: state?.store.revision ?? 0,
    compactRevision: Math.max(0, state?.store.compactRevision ?? 0),
    keys: state?.store.index.liveKeys ?? 0,
    watchStreams: watchable.streams,
    watchers: watchable.watchers,
    slowWatchers: watchable.slowWatchers,
    syncs,
  };
}
