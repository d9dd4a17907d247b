import { MiB } from "../base/bytes.ts";
import type { MemberId } from "./types.ts";

export interface RaftOptions {
  readonly id: MemberId;
  /** A follower waits between one and two times this long for a silent leader. */
  readonly electionTicks: number;
  readonly heartbeatTicks: number;
  /** In [0, 1). */
  readonly random: () => number;
  readonly limits?: Partial<Limits>;
}

export interface Limits {
  /** The size of one append. A larger entry travels alone. */
  readonly appendBytes: number;
  /** With this many appends, or bytes, unacknowledged, a follower is sent no more. */
  readonly windowAppends: number;
  readonly windowBytes: number;
  /** Past this, proposals are refused, or a leader that is cut off would fill its memory. */
  readonly uncommittedBytes: number;
  /** Past this many waiting for a majority, new reads are dropped. */
  readonly pendingReads: number;
}

export const DEFAULT_LIMITS: Limits = {
  appendBytes: MiB,
  windowAppends: 512,
  windowBytes: 16 * MiB,
  uncommittedBytes: 64 * MiB,
  pendingReads: 1024,
};

/** How much of the log to keep although the state on disk covers it. */
export interface Retention {
  /** Always: a follower that was away briefly then needs no snapshot. */
  readonly marginBytes: number;
  /** At most, for a follower that is catching up. */
  readonly laggardBytes: number;
}
