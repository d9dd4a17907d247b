// The one place that decides whether a request may go ahead. It reads only replicated state, so
// at apply every member decides alike.
import { etcdError } from "../wire/errors.ts";
import type { EtcdError } from "../wire/errors.ts";
import type { KeySet } from "../wire/key-set.ts";
import type { Key, KeyRange } from "../wire/keys.ts";
import type { AuthStore, Rights } from "./auth-store.ts";
import type { Caller } from "./caller.ts";
import type { May, Rule } from "./rules.ts";

export interface LeasedKeys {
  readonly all: ReadonlyMap<bigint, unknown>;
  keysOf(id: bigint): Iterable<Key>;
  /** A range that holds all of the lease's keys, if it has any. */
  boundsOf(id: bigint): KeyRange | undefined;
}

export interface Guarded {
  readonly auth: AuthStore;
  readonly leases: LeasedKeys;
}

/** Why the caller may not make this request, if it may not. */
export function objection(
  { auth, leases }: Guarded,
  caller: Caller,
  rule: Rule,
  request: Buffer,
): EtcdError | undefined {
  if (!auth.isEnabled || rule === "anyone" || caller === "member") return undefined;
  if (caller === "nobody") return etcdError("userEmpty");
  if (!auth.honours(caller)) return etcdError("invalidAuthToken");
  const rights = auth.rightsOf(caller.name);
  if (rights !== undefined && rule !== "member") {
    if (rights.isRoot || rule === "user") return undefined;
    if (rule !== "root" && rule(request, new Answers(caller.name, rights, leases)))
      return undefined;
  }
  return etcdError("permissionDenied");
}

export function authorize(state: Guarded, caller: Caller, rule: Rule, request: Buffer): void {
  const error = objection(state, caller, rule, request);
  if (error !== undefined) throw error;
}

class Answers implements May {
  readonly #name: string;
  readonly #rights: Rights;
  readonly #leases: LeasedKeys;
  /** A txn may name one large lease thousands of times. */
  #writableLeases: Set<bigint> | undefined;

  constructor(name: string, rights: Rights, leases: LeasedKeys) {
    this.#name = name;
    this.#rights = rights;
    this.#leases = leases;
  }

  read(range: KeyRange): boolean {
    return this.#rights.readable.covers(range);
  }

  write(range: KeyRange): boolean {
    return this.#rights.writable.covers(range);
  }

  readLease(id: bigint | "all"): boolean {
    const ids = id === "all" ? [...this.#leases.all.keys()] : [id];
    return ids.every((each) => this.#coversLease(this.#rights.readable, each));
  }

  writeLease(id: bigint): boolean {
    if (id === 0n || this.#writableLeases?.has(id) === true) return true;
    if (!this.#coversLease(this.#rights.writable, id)) return false;
    (this.#writableLeases ??= new Set()).add(id);
    return true;
  }

  actAs(user: string): boolean {
    return user === this.#name;
  }

  holdRole(role: string): boolean {
    return this.#rights.account.roles.includes(role);
  }

  /** A lease's keys mostly lie within one grant, and then one look-up settles it. */
  #coversLease(granted: KeySet, id: bigint): boolean {
    const bounds = this.#leases.boundsOf(id);
    if (bounds === undefined || granted.covers(bounds)) return true;
    for (const start of this.#leases.keysOf(id)) {
      if (!granted.covers({ start, end: undefined })) return false;
    }
    return true;
  }
}
