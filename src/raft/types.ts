export type MemberId = bigint;

/** Names an entry. Two logs that hold the same index and term agree up to there. */
export interface EntryId {
  readonly index: number;
  readonly term: number;
}

/** Who takes part. It is in force from the moment that its entry is appended. */
export interface Configuration {
  readonly voters: readonly MemberId[];
  readonly learners: readonly MemberId[];
  /** Whatever else must change with the voters, such as their addresses. Raft never reads it. */
  readonly context: Buffer;
}

export interface Entry extends EntryId {
  /** Empty in the entry with which a leader opens its term. */
  readonly data: Buffer;
  readonly configuration?: Configuration | undefined;
}

/** A place in the log, with all that Raft must know of the entries up to it. */
export interface Checkpoint extends EntryId {
  readonly configuration: Configuration;
}

export interface Ballot {
  readonly term: number;
  readonly votedFor: MemberId | undefined;
}

/** One step of change to what is on disk. Its parts take effect in this order. */
export interface LogWrite {
  readonly ballot: Ballot | undefined;
  /** Drops every entry. The log goes on after this checkpoint. */
  readonly restartAt: Checkpoint | undefined;
  /** Consecutive. They replace any stored entries at or after the first one's index. */
  readonly entries: readonly Entry[];
  /** A hint that lets a restarted member apply without a leader. It never needs its own sync. */
  readonly commitIndex: number;
}

/** What the writes left on disk. */
export interface StoredLog {
  readonly ballot: Ballot;
  /** The place just before the first entry. */
  readonly base: Checkpoint;
  readonly entries: readonly Entry[];
  readonly commitIndex: number;
}
