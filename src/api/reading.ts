// The rules that every read of keys follows.
import type { Consistency, Member } from "../member/member.ts";
import type { State } from "../member/state.ts";
import { etcdError } from "../wire/errors.ts";
import { AlarmType } from "../wire/messages.ts";
import { someOperation } from "../wire/operations.ts";
import type { Operation } from "../wire/operations.ts";

/** A txn of nothing but compares has not asked for stale answers, so unlike in etcd it gets none. */
export function consistencyOf(operation: Operation, member: Member): Consistency {
  if (someOperation(operation, isAny) && !someOperation(operation, isLinearizable)) {
    return "serializable";
  }
  if (member.isLearner) throw etcdError("notSupportedForLearner");
  return "linearizable";
}

const isAny = (): boolean => true;
const isLinearizable = (each: Operation): boolean => each.kind !== "range" || !each.serializable;

export function checkTrusted({ alarms }: State): void {
  if (alarms.isRaised(AlarmType.CORRUPT)) throw etcdError("corrupt");
}
