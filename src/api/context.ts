import type { Clock } from "../base/clock.ts";
import type { Random } from "../base/random.ts";
import type { Member } from "../member/member.ts";

/** Clients turn features on by this, so it is the etcd release whose API is served. */
export const ETCD_VERSION = "3.7.1";
export const CLUSTER_VERSION = "3.7.0";

export interface ApiOptions {
  readonly maxRequestBytes: number;
  readonly maxTxnOps: number;
  readonly watchProgressIntervalMs: number;
}

/** What the services work with. */
export interface ApiContext extends ApiOptions {
  readonly member: Member;
  readonly clock: Clock;
  readonly random: Random;
}
