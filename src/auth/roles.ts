import type { Backend } from "../backend/backend.ts";
import type { Table } from "../backend/table.ts";
import { compareKeys } from "../wire/keys.ts";
import type { Key } from "../wire/keys.ts";
import type { PermissionType } from "../wire/messages.ts";

/** A grant is known by its `key` and `range_end`, exactly as the client gave them. */
export interface GrantedRange {
  readonly key: Key;
  readonly rangeEnd: Key;
}

export interface Grant extends GrantedRange {
  readonly type: PermissionType;
}

type StoredGrant = readonly [role: string, key: Key, rangeEnd: Key, type: PermissionType];

const rowOf = (role: string, { key, rangeEnd }: GrantedRange): string =>
  JSON.stringify([role, key, rangeEnd]);

/** Each grant has a row of its own, so adding one to a large role costs no more than to a small. */
export class Roles {
  readonly #names: Table<true>;
  readonly #stored: Table<StoredGrant>;
  readonly #grants = new Map<string, Map<string, Grant>>();

  constructor(backend: Backend) {
    this.#names = backend.table("auth-roles");
    this.#stored = backend.table("auth-grants");
  }

  load(): void {
    for (const role of this.#names.rows.keys()) this.#grants.set(role, new Map());
    for (const [row, [role, key, rangeEnd, type]] of this.#stored.rows) {
      this.#grants.get(role)?.set(row, { key, rangeEnd, type });
    }
  }

  get names(): Iterable<string> {
    return this.#grants.keys();
  }

  has(role: string): boolean {
    return this.#grants.has(role);
  }

  /** In key order. */
  grantsOf(role: string): Grant[] {
    return [...(this.#grants.get(role)?.values() ?? [])].sort(
      (a, b) => compareKeys(a.key, b.key) || compareKeys(a.rangeEnd, b.rangeEnd),
    );
  }

  add(role: string): void {
    this.#names.set(role, true);
    this.#grants.set(role, new Map());
  }

  delete(role: string): void {
    for (const grant of this.grantsOf(role)) this.revoke(role, grant);
    this.#names.delete(role);
    this.#grants.delete(role);
  }

  /** Replaces any grant on the very same range. */
  grant(role: string, { key, rangeEnd, type }: Grant): void {
    const row = rowOf(role, { key, rangeEnd });
    this.#stored.set(row, [role, key, rangeEnd, type]);
    this.#grants.get(role)?.set(row, { key, rangeEnd, type });
  }

  /** Tells whether it was granted. */
  revoke(role: string, range: GrantedRange): boolean {
    const row = rowOf(role, range);
    this.#stored.delete(row);
    return this.#grants.get(role)?.delete(row) === true;
  }
}
