// Access control. A user holds roles, and a role holds grants: read, write or both on a range of
// keys. The role `root` may do anything. Nothing is checked until auth is enabled.
//
// All of it is replicated state, changed by log entries (changes.ts). Each change to a user or a
// role raises the auth revision. A login remembers the revision at which its password was checked,
// and is void once the password is newer than that.
//
// rules.ts says what each request needs, permission.ts decides, and api/auth/gate.ts says when.
import type { Backend } from "../backend/backend.ts";
import type { Table } from "../backend/table.ts";
import { KeySet } from "../wire/key-set.ts";
import { keyBytes, rangeEnd, toKey } from "../wire/keys.ts";
import { PermissionType } from "../wire/messages.ts";
import type { Permission, Role, User } from "../wire/messages.ts";
import type { Identity } from "./caller.ts";
import { Roles } from "./roles.ts";
import type { Grant } from "./roles.ts";
import { Sessions } from "./sessions.ts";

/** The name of both the user that must exist and the role that may do anything. */
export const ROOT = "root";

export interface Account {
  /** Empty if no password can log in. */
  readonly passwordHash: string;
  /** It is meant for a certificate, and can never be given a password. */
  readonly noPassword: boolean;
  readonly passwordRevision: number;
  /** Sorted. */
  readonly roles: readonly string[];
}

/** What all of a user's roles add up to. */
export interface Rights {
  readonly account: Account;
  readonly isRoot: boolean;
  readonly readable: KeySet;
  readonly writable: KeySet;
}

export interface AuthSettings {
  readonly isEnabled: boolean;
  readonly revision: number;
  /** Disabling auth ends every login. */
  readonly disabledRevision: number;
}

/** What a backup holds, in etcd's own messages. Logins are no part of it. */
export interface AuthContents {
  readonly isEnabled: boolean;
  readonly revision: number;
  readonly users: readonly User[];
  readonly roles: readonly Role[];
}

export class AuthStore {
  readonly users: Table<Account>;
  readonly roles: Roles;
  readonly sessions: Sessions;

  readonly #stored: Table<AuthSettings>;
  readonly #rights = new Map<string, Rights>();
  #settings: AuthSettings = { isEnabled: false, revision: 1, disabledRevision: 0 };

  constructor(backend: Backend, now: () => number) {
    this.users = backend.table("auth-users");
    this.roles = new Roles(backend);
    this.sessions = new Sessions(backend, now);
    this.#stored = backend.table("auth");
  }

  /** Call it once the backend is loaded. */
  load(): void {
    this.#settings = this.#stored.get("settings") ?? this.#settings;
    this.roles.load();
    this.sessions.load();
  }

  get isEnabled(): boolean {
    return this.#settings.isEnabled;
  }

  get revision(): number {
    return this.#settings.revision;
  }

  /** Every change to users or roles ends with this. */
  commit(change: Partial<AuthSettings>): void {
    this.#settings = { ...this.#settings, ...change };
    this.#stored.set("settings", this.#settings);
    this.#rights.clear();
  }

  /** False for a login that a later change has ended. */
  honours({ name, loginRevision }: Identity): boolean {
    if (loginRevision === undefined) return true;
    const passwordRevision = this.users.get(name)?.passwordRevision ?? Infinity;
    return loginRevision >= Math.max(passwordRevision, this.#settings.disabledRevision);
  }

  rightsOf(name: string): Rights | undefined {
    let rights = this.#rights.get(name);
    if (rights !== undefined) return rights;
    const account = this.users.get(name);
    if (account === undefined) return undefined;
    const grants = account.roles.flatMap((role) => this.roles.grantsOf(role));
    rights = {
      account,
      isRoot: account.roles.includes(ROOT),
      readable: keysGranted(grants, PermissionType.READ),
      writable: keysGranted(grants, PermissionType.WRITE),
    };
    this.#rights.set(name, rights);
    return rights;
  }

  permissionsOf(role: string): Permission[] {
    return this.roles.grantsOf(role).map((grant) => ({
      permType: grant.type,
      key: keyBytes(grant.key),
      rangeEnd: keyBytes(grant.rangeEnd),
    }));
  }

  /** Users and roles come in the order of their names' bytes. */
  export(): AuthContents {
    const users = sortedNames(this.users.rows.keys()).map((name): User => {
      const { passwordHash, noPassword, roles } = this.users.get(name)!;
      const password = Buffer.from(passwordHash);
      return { name: Buffer.from(name), password, roles: [...roles], options: { noPassword } };
    });
    const roles = sortedNames(this.roles.names).map((name) => ({
      name: Buffer.from(name),
      keyPermission: this.permissionsOf(name),
    }));
    return { isEnabled: this.isEnabled, revision: this.revision, users, roles };
  }

  /** Fills an empty store. */
  import({ isEnabled, revision, users, roles }: AuthContents): void {
    for (const { name, keyPermission } of roles) {
      this.roles.add(name.toString());
      for (const permission of keyPermission)
        this.roles.grant(name.toString(), toGrant(permission));
    }
    for (const user of users) {
      this.users.set(user.name.toString(), {
        passwordHash: user.password.toString(),
        noPassword: user.options?.noPassword ?? false,
        passwordRevision: revision,
        roles: sortedNames(user.roles),
      });
    }
    this.commit({ isEnabled, revision });
  }
}

export function toGrant(permission: Permission): Grant {
  const { key, permType } = permission;
  return { key: toKey(key), rangeEnd: toKey(permission.rangeEnd), type: permType };
}

/** In the order of their bytes, as etcd lists them. */
export function sortedNames(names: Iterable<string>): string[] {
  const encoded = Array.from(names, (name) => Buffer.from(name));
  return encoded.sort((a, b) => a.compare(b)).map(String);
}

function keysGranted(grants: readonly Grant[], wanted: PermissionType): KeySet {
  return new KeySet(
    grants
      .filter(({ type }) => type === wanted || type === PermissionType.READWRITE)
      .map((grant) => ({ start: grant.key, end: rangeEnd(grant.rangeEnd) })),
  );
}
