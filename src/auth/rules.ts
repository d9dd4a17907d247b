// What each method needs. A method that is missing from this table does not compile.
import { keysUnder, toKey, watchedRange } from "../wire/keys.ts";
import type { KeyRange } from "../wire/keys.ts";
import { AlarmAction } from "../wire/messages.ts";
import type { LeaderKey, Methods } from "../wire/messages.ts";
import { decodeDeleteRange, decodePut, decodeRange, decodeTxn } from "../wire/operations.ts";
import type { Operation } from "../wire/operations.ts";
import { methods } from "../wire/schema.ts";
import type { MethodName } from "../wire/schema.ts";

/** The questions that a rule may ask about a user who is not root. */
export interface May {
  read(range: KeyRange): boolean;
  write(range: KeyRange): boolean;
  /** Every key that is attached to the lease, or with "all" to any lease. */
  readLease(id: bigint | "all"): boolean;
  writeLease(id: bigint): boolean;
  actAs(user: string): boolean;
  holdRole(role: string): boolean;
}

/** A function judges the encoded request of a user who is not root. */
export type Rule = "anyone" | "user" | "root" | "member" | ((request: Buffer, may: May) => boolean);

/** A txn needs all that any part of it needs, whichever branch would run. */
function mayRun(operation: Operation, may: May): boolean {
  switch (operation.kind) {
    case "range":
      return may.read(operation);
    case "delete":
      return may.write(operation) && (!operation.prevKv || may.read(operation));
    case "put": {
      const key = { start: operation.key, end: undefined };
      return (
        may.write(key) && (!operation.prevKv || may.read(key)) && may.writeLease(operation.lease)
      );
    }
    case "txn":
      return (
        operation.compares.every((compare) => may.read(compare)) &&
        operation.success.every((each) => mayRun(each, may)) &&
        operation.failure.every((each) => mayRun(each, may))
      );
  }
}

const running =
  (decode: (request: Buffer) => Operation): Rule =>
  (request, may) =>
    mayRun(decode(request), may);

function judging<Name extends MethodName>(
  name: Name,
  judge: (request: Methods[Name]["request"], may: May) => boolean,
): Rule {
  return (request, may) => judge(methods[name].request.decode(request), may);
}

const oneKey = (key: Buffer): KeyRange => ({ start: toKey(key), end: undefined });

function mayQueue({ name, lease }: { name: Buffer; lease: bigint }, may: May): boolean {
  return may.read(keysUnder(name)) && may.write(keysUnder(name)) && may.writeLease(lease);
}

/** A request without a leader key names no key, and its handler refuses it. */
function mayLead({ leader }: { leader: LeaderKey | null }, may: May): boolean {
  return leader === null || (may.read(oneKey(leader.key)) && may.write(oneKey(leader.key)));
}

export const rules: { readonly [Name in MethodName]: Rule } = {
  Range: running(decodeRange),
  RangeStream: running(decodeRange),
  Put: running(decodePut),
  DeleteRange: running(decodeDeleteRange),
  Txn: running(decodeTxn),
  Compact: "root",

  Watch: judging(
    "Watch",
    ({ createRequest }, may) => !createRequest || may.read(watchedRange(createRequest)),
  ),

  LeaseGrant: "user",
  LeaseRevoke: judging("LeaseRevoke", ({ ID }, may) => may.writeLease(ID)),
  LeaseKeepAlive: judging("LeaseKeepAlive", ({ ID }, may) => may.writeLease(ID)),
  LeaseTimeToLive: judging("LeaseTimeToLive", ({ ID, keys }, may) => !keys || may.readLease(ID)),
  LeaseLeases: (_, may) => may.readLease("all"),

  Lock: judging("Lock", mayQueue),
  Unlock: judging("Unlock", ({ key }, may) => may.write(oneKey(key))),
  Campaign: judging("Campaign", mayQueue),
  Proclaim: judging("Proclaim", mayLead),
  Resign: judging("Resign", mayLead),
  Leader: judging("Leader", ({ name }, may) => may.read(keysUnder(name))),
  Observe: judging("Observe", ({ name }, may) => may.read(keysUnder(name))),

  MemberList: "user",
  MemberAdd: "root",
  MemberRemove: "root",
  MemberUpdate: "root",
  MemberPromote: "root",

  Status: "user",
  Alarm: judging("Alarm", ({ action }) => action === AlarmAction.GET),
  Defragment: "root",
  Hash: "root",
  HashKV: "root",
  Snapshot: "root",
  MoveLeader: "root",
  Downgrade: "root",

  Authenticate: "anyone",
  AuthStatus: "anyone",
  AuthEnable: "root",
  AuthDisable: "root",
  UserGet: judging("UserGet", ({ name }, may) => may.actAs(name)),
  UserAdd: "root",
  UserList: "root",
  UserDelete: "root",
  UserChangePassword: "root",
  UserGrantRole: "root",
  UserRevokeRole: "root",
  RoleGet: judging("RoleGet", ({ role }, may) => may.holdRole(role)),
  RoleAdd: "root",
  RoleList: "root",
  RoleDelete: "root",
  RoleGrantPermission: "root",
  RoleRevokePermission: "root",
};
