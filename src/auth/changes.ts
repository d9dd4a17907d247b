// The changes to users and roles. Their checks come in etcd's order, so the errors are the same.
import { unreachable } from "../base/invariant.ts";
import { etcdError } from "../wire/errors.ts";
import { PermissionType } from "../wire/messages.ts";
import { ROOT, sortedNames } from "./auth-store.ts";
import type { Account, AuthStore } from "./auth-store.ts";
import type { Grant, GrantedRange } from "./roles.ts";

/** These are stored in logs: never rename a kind or a field. None holds a plain password. */
export type AuthChange = { kind: "enable" } | { kind: "disable" } | Edit;

type Edit =
  | { kind: "addUser"; user: string; passwordHash: string; noPassword: boolean }
  | { kind: "deleteUser"; user: string }
  | { kind: "changePassword"; user: string; passwordHash: string }
  | { kind: "grantRole"; user: string; role: string }
  | { kind: "revokeRole"; user: string; role: string }
  | { kind: "addRole"; role: string }
  | { kind: "deleteRole"; role: string }
  | { kind: "grantPermission"; role: string; grant: Grant }
  | { kind: "revokePermission"; role: string; range: GrantedRange };

export function applyChange(auth: AuthStore, change: AuthChange): void {
  const revision = auth.revision + 1;
  if (change.kind === "enable") {
    const root = auth.users.get(ROOT);
    if (root === undefined) throw etcdError("rootUserMissing");
    if (!root.roles.includes(ROOT)) throw etcdError("rootRoleMissing");
    auth.commit({ isEnabled: true });
  } else if (change.kind === "disable") {
    if (auth.isEnabled) auth.commit({ isEnabled: false, revision, disabledRevision: revision });
  } else if (!isRedundant(auth, change)) {
    if (auth.isEnabled && locksOutRoot(change)) throw etcdError("invalidAuthManagement");
    edit(auth, change, revision);
    auth.commit({ revision });
  }
}

function isRedundant({ users }: AuthStore, change: Edit): boolean {
  return (
    change.kind === "grantRole" && users.get(change.user)?.roles.includes(change.role) === true
  );
}

function locksOutRoot(change: Edit): boolean {
  if (change.kind === "deleteUser") return change.user === ROOT;
  if (change.kind === "deleteRole") return change.role === ROOT;
  return change.kind === "revokeRole" && change.user === ROOT && change.role === ROOT;
}

function edit(auth: AuthStore, change: Edit, passwordRevision: number): void {
  const { users, roles } = auth;
  switch (change.kind) {
    case "addUser": {
      const { user, passwordHash, noPassword } = change;
      if (user === "") throw etcdError("userEmpty");
      if (users.get(user) !== undefined) throw etcdError("userExists");
      return users.set(user, { passwordHash, noPassword, passwordRevision, roles: [] });
    }
    case "deleteUser":
      accountOf(auth, change.user);
      return users.delete(change.user);
    case "changePassword": {
      const account = accountOf(auth, change.user);
      const passwordHash = account.noPassword ? "" : change.passwordHash;
      return users.set(change.user, { ...account, passwordHash, passwordRevision });
    }
    case "grantRole": {
      const account = accountOf(auth, change.user);
      if (change.role !== ROOT) checkRoleExists(auth, change.role);
      const held = sortedNames([...account.roles, change.role]);
      return users.set(change.user, { ...account, roles: held });
    }
    case "revokeRole":
      if (!takeRole(auth, change.user, change.role)) throw etcdError("roleNotGranted");
      return;
    case "addRole":
      if (change.role === "") throw etcdError("roleEmpty");
      if (roles.has(change.role)) throw etcdError("roleExists");
      return roles.add(change.role);
    case "deleteRole":
      checkRoleExists(auth, change.role);
      // Sorted, because the order of changes goes into the digest that members compare.
      for (const user of [...users.rows.keys()].sort()) takeRole(auth, user, change.role);
      return roles.delete(change.role);
    case "grantPermission":
      if (!isValid(change.grant)) throw etcdError("invalidAuthManagement");
      checkRoleExists(auth, change.role);
      return roles.grant(change.role, change.grant);
    case "revokePermission":
      checkRoleExists(auth, change.role);
      if (!roles.revoke(change.role, change.range)) throw etcdError("permissionNotGranted");
      return;
    default:
      return unreachable(change);
  }
}

export function accountOf({ users }: AuthStore, user: string): Account {
  const account = users.get(user);
  if (account === undefined) throw etcdError("userNotFound");
  return account;
}

export function checkRoleExists({ roles }: AuthStore, role: string): void {
  if (!roles.has(role)) throw etcdError("roleNotFound");
}

/** Tells whether the user held it. */
function takeRole(auth: AuthStore, user: string, role: string): boolean {
  const account = accountOf(auth, user);
  if (!account.roles.includes(role)) return false;
  auth.users.set(user, { ...account, roles: account.roles.filter((each) => each !== role) });
  return true;
}

function isValid({ key, rangeEnd, type }: Grant): boolean {
  const isRange = key !== "" && (rangeEnd === "" || rangeEnd === "\0" || key < rangeEnd);
  return isRange && type in PermissionType;
}
