// What clients asked and what they were told, as plain data. Times are on one clock: the clients'.

/** One version of a key. A deletion has only `key` and `mod`, and a `version` of 0. */
export interface Pair {
  readonly key: string;
  readonly value: string;
  readonly create: number;
  readonly mod: number;
  readonly version: number;
  readonly lease: number;
}

/** One key, or with `end` all keys from it up to there. */
export interface Span {
  readonly key: string;
  readonly end?: string;
}

export type Step =
  | (Span & { readonly kind: "get"; readonly revision?: number; readonly serializable?: boolean })
  | (Span & { readonly kind: "delete" })
  | { readonly kind: "put"; readonly key: string; readonly value: string; readonly lease: number };

export interface Txn {
  readonly kind: "txn";
  /** Holds if the key was last changed at `mod`, or is absent and `mod` is 0. */
  readonly guard: { readonly key: string; readonly mod: number };
  readonly success: readonly Step[];
  readonly failure: readonly Step[];
}

export type Request =
  | Step
  | Txn
  | { readonly kind: "compact" | "hash"; readonly revision: number }
  | { readonly kind: "grant"; readonly lease: number; readonly ttl: number }
  | { readonly kind: "renew" | "revoke" | "timeToLive"; readonly lease: number }
  | { readonly kind: "lock"; readonly name: string; readonly lease: number }
  | { readonly kind: "unlock"; readonly key: string };

export interface Reply {
  readonly revision: number;
  readonly succeeded?: boolean;
  /** For each step that ran: what it read, replaced or deleted. */
  readonly found?: readonly (readonly Pair[])[];
  /** In seconds. */
  readonly ttl?: number;
  readonly hash?: number;
  readonly compactRevision?: number;
}

export interface Operation {
  readonly client: number;
  readonly member: string;
  readonly request: Request;
  readonly startMs: number;
  /** Unset until the call ends, with a reply or an error. */
  endMs?: number;
  reply?: Reply;
  error?: string;
}

export interface WatchEvent {
  readonly pair: Pair;
  readonly previous?: Pair;
}

/** With no events it is a progress notice, or with `compactRevision` the end of the watch. */
export interface Delivery {
  readonly atMs: number;
  /** The watcher has now been told of everything up to here. */
  readonly revision: number;
  readonly events: readonly WatchEvent[];
  readonly compactRevision?: number;
}

export interface Watch extends Span {
  readonly member: string;
  readonly startRevision: number;
  readonly withPrevious: boolean;
  readonly deliveries: Delivery[];
}

export interface History {
  readonly operations: Operation[];
  /** Those of `ALL_KEYS` must together cover every revision that any client saw. */
  readonly watches: Watch[];
}

export const ALL_KEYS: Span = { key: "\x01", end: "\x7f" };

export const covers = ({ key, end }: Span, other: string) =>
  end === undefined ? other === key : key <= other && other < end;

export const lockKey = (name: string, lease: number) => `${name}/${lease.toString(16)}`;

export const LEASE_NOT_FOUND = "requested lease not found";
export const COMPACTED = "required revision has been compacted";
export const FUTURE_REVISION = "required revision is a future revision";
/** Marks an error by which a client vouches that its request did nothing. */
export const NO_EFFECT = "had no effect";
const REFUSALS = [LEASE_NOT_FOUND, NO_EFFECT, "too many requests", "not supported for learner"];

export const failedWith = ({ error }: Operation, text: string) => error?.includes(text) === true;

/** It may have taken effect, or may yet, at any time after it began. */
export const isUnknown = (operation: Operation) =>
  operation.reply === undefined && !REFUSALS.some((text) => failedWith(operation, text));

export class Violation extends Error {
  override readonly name = "Violation";
  readonly evidence: readonly unknown[];

  constructor(rule: string, ...evidence: unknown[]) {
    super([rule, ...evidence.map((each) => JSON.stringify(each))].join("\n  "));
    this.evidence = evidence;
  }
}
