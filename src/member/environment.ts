import { getHeapStatistics } from "node:v8";
import type { DatabaseHome } from "../backend/database.ts";
import type { PageOptions } from "../backend/pages.ts";
import { KiB, MiB } from "../base/bytes.ts";
import type { Clock } from "../base/clock.ts";
import type { Folder } from "../base/folder.ts";
import type { Logger } from "../base/logger.ts";
import type { Random } from "../base/random.ts";
import type { Retention } from "../raft/raft.ts";
import type { WalOptions } from "../wal/wal.ts";
import type { CompactionPolicy } from "./compactor.ts";
import type { PeerNetwork } from "./peer-network.ts";

/** The world outside a member. A simulation passes fakes. */
export interface Environment {
  readonly clock: Clock;
  readonly random: Random;
  readonly logger: Logger;
  readonly network: PeerNetwork;
  readonly walFolder: Folder;
  readonly stateHome: DatabaseHome;
  /** Told how long each sync took, for metrics. */
  readonly onSync?: (of: "log" | "state", durationMs: number) => void;
}

export interface MemberOptions {
  readonly name: string;
  readonly clientUrls: readonly string[];
  readonly heartbeatMs: number;
  readonly electionMs: number;
  readonly maxLearners: number;
  readonly strictReconfigCheck: boolean;
  readonly autoCompaction?: CompactionPolicy | undefined;
  readonly sizes: Sizes;
}

/** Bounds on memory and batches. Tests shrink them, to reach rare paths quickly. */
export interface Sizes extends PageOptions, Retention {
  /** Changes are written to the database once there are this many. */
  readonly flushBytes: number;
  /** Applying waits for the database while this many are unwritten. */
  readonly maxUnwrittenBytes: number;
  /** No more entries are accepted while this many wait to be applied. */
  readonly maxUnappliedBytes: number;
  /** Writes are refused once the database, or its index on the heap, has this size. */
  readonly quotaBytes: number;
  readonly indexHeapBytes: number;
  readonly wal?: WalOptions;
}

export const DEFAULT_SIZES: Sizes = {
  pageBytes: 8 * KiB,
  cacheBytes: 80 * MiB,
  marginBytes: 16 * MiB,
  laggardBytes: 256 * MiB,
  flushBytes: 4 * MiB,
  maxUnwrittenBytes: 32 * MiB,
  maxUnappliedBytes: 256 * MiB,
  quotaBytes: 2048 * MiB,
  // The rest is for deletions, which are never refused, for requests, and for the collector's room.
  indexHeapBytes: (getHeapStatistics().heap_size_limit - 64 * MiB) * 0.4,
};

export const TICK_MS = 10;

/** How long a request may wait, as in etcd. */
export const requestTimeoutMs = ({ electionMs }: MemberOptions): number => 5000 + 2 * electionMs;
