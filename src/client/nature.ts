// What a request is like, as far as sending it goes.
import { decodeRange, decodeTxn, someOperation } from "../wire/operations.ts";
import { codecs } from "../wire/schema.ts";
import type { MethodName } from "../wire/schema.ts";

export interface Nature {
  /** Doing it twice does no harm. */
  readonly isRepeatable: boolean;
  readonly needsLeader: boolean;
}

const LOCAL: Nature = { isRepeatable: true, needsLeader: false };
const REPEATABLE: Nature = { isRepeatable: true, needsLeader: true };
const WRITE: Nature = { isRepeatable: false, needsLeader: true };

/** These take as long as they take, so they have no timeout unless the caller gives one. */
export const UNHURRIED: ReadonlySet<MethodName> = new Set(["Lock", "Campaign", "Defragment"]);

export function natureOf(name: MethodName, request: Buffer): Nature {
  switch (name) {
    case "Range":
    case "RangeStream":
      return decodeRange(request).serializable ? LOCAL : REPEATABLE;
    case "Txn":
      return natureOfTxn(request);
    case "MemberList":
      return codecs.MemberListRequest.decode(request).linearizable ? REPEATABLE : LOCAL;
    case "LeaseGrant":
      // A spare lease has no keys, and expires.
      return codecs.LeaseGrantRequest.decode(request).ID === 0n ? REPEATABLE : WRITE;
    case "Status":
    case "Hash":
    case "HashKV":
    case "Snapshot":
    case "Defragment":
      return LOCAL;
    case "Authenticate":
    case "AuthStatus":
    case "UserGet":
    case "UserList":
    case "RoleGet":
    case "RoleList":
    case "LeaseKeepAlive":
    case "LeaseTimeToLive":
    case "LeaseLeases":
    case "Leader":
    case "Observe":
    case "Resign":
      return REPEATABLE;
    default:
      return WRITE;
  }
}

function natureOfTxn(request: Buffer): Nature {
  const txn = decodeTxn(request);
  if (someOperation(txn, ({ kind }) => kind !== "range")) return WRITE;
  const has = (serializable: boolean): boolean =>
    someOperation(txn, (each) => each.kind === "range" && each.serializable === serializable);
  return has(true) && !has(false) ? LOCAL : REPEATABLE;
}
