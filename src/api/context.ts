import type { Jwt } from "../auth/jwt.ts";
import type { Clock } from "../base/clock.ts";
import type { Random } from "../base/random.ts";
import type { Member } from "../member/member.ts";

/** Clients turn features on by this, so it is the etcd release whose API is served. */
export const ETCD_VERSION = "3.7.1";
export const CLUSTER_VERSION = "3.7.0";

export interface AuthOptions {
  readonly bcryptCost: number;
  readonly simpleTokenTtlMs: number;
  /** If it is given, logins give JWTs in place of simple tokens. */
  readonly jwt?: Jwt | undefined;
}

export const DEFAULT_AUTH: AuthOptions = { bcryptCost: 10, simpleTokenTtlMs: 300_000 };

export interface ApiOptions {
  readonly auth?: AuthOptions;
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
