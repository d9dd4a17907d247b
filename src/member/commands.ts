// What each kind of command does. Every member runs it with the same outcome, so it may read only
// the entry and the state. One that throws an `EtcdError` must not have changed anything.
import { authorize } from "../auth/permission.ts";
import { unreachable } from "../base/invariant.ts";
import { unpackViews } from "../base/packing.ts";
import type { Work } from "../base/work.ts";
import type { Listing } from "../membership/directory.ts";
import { toRoster } from "../membership/roster.ts";
import { encodeResult } from "../mvcc/results.ts";
import type { Recipient } from "../mvcc/results.ts";
import { SLICE } from "../mvcc/store.ts";
import { write } from "../mvcc/txn.ts";
import type { Allowance } from "../mvcc/txn.ts";
import type { Entry, MemberId } from "../raft/types.ts";
import { etcdError } from "../wire/errors.ts";
import type { Headers, ResponseHeaderFields } from "../wire/header.ts";
import { AlarmAction, AlarmType } from "../wire/messages.ts";
import {
  decodeDeleteRange,
  decodePut,
  decodeTxn,
  isPut,
  someOperation,
} from "../wire/operations.ts";
import type { Operation } from "../wire/operations.ts";
import { NO_BYTES } from "../wire/protobuf.ts";
import { codecs } from "../wire/schema.ts";
import {
  changeAuth,
  closeSessions,
  commandRules,
  openSession,
  renewSession,
} from "./auth-commands.ts";
import { CommandKind } from "./entries.ts";
import type { Command } from "./entries.ts";
import type { State } from "./state.ts";

export interface ApplyContext {
  readonly state: State;
  readonly entry: Entry;
  readonly allowance: Allowance;
  /** Only the origin has a client to answer. */
  readonly isOrigin: boolean;
  /** That of the command at hand. */
  recipient?: Recipient | undefined;
  readonly headers: Headers;
  readonly notifyWatchers: () => void;
  readonly notifyAuth: () => void;
}

export type Publication = readonly [member: MemberId, listing: Listing];
/** A leader's decisions about leases hold only in its term, and only if nothing has changed. */
export type Expiry = readonly [term: number, leases: readonly [id: bigint, renewedIndex: number][]];
export type EpochEnd = readonly [term: number, epoch: number];

/** Gives the encoded response, or the work that leads to it. Away from the origin it may be empty. */
export function applyCommand(command: Command, context: ApplyContext): Buffer | Work<Buffer> {
  const { kind, request, caller } = command;
  const { state, entry } = context;
  if (state.auth.isEnabled) authorize(state, caller, commandRules[kind], request);
  switch (kind) {
    case CommandKind.Put:
      return changeKeys(decodePut(request), context);
    case CommandKind.DeleteRange:
      return changeKeys(decodeDeleteRange(request), context);
    case CommandKind.Txn:
      return changeKeys(decodeTxn(request), context);
    case CommandKind.Compact:
      return compact(request, context);
    case CommandKind.Publish:
      return publish(request, context);
    case CommandKind.ChangeRoster:
      return forgetRemoved(context);
    case CommandKind.Alarm:
      return changeAlarm(request, context);
    case CommandKind.LeaseGrant:
      return grantLease(request, context);
    case CommandKind.LeaseRenew:
      return renewLease(request, context);
    case CommandKind.LeaseRevoke:
      return revokeLease(request, context);
    case CommandKind.LeaseExpire:
      return expireLeases(request, context);
    case CommandKind.LeaseEpoch:
      return endEpoch(request, context);
    case CommandKind.ChangeAuth:
      changeAuth(request, state);
      context.notifyAuth();
      return NO_BYTES;
    case CommandKind.OpenSession:
      return openSession(request, caller, state, entry.index);
    case CommandKind.RenewSession:
      return renewSession(request, state, entry.index);
    case CommandKind.CloseSessions:
      return closeSessions(request, state);
    default:
      return unreachable(kind);
  }
}

function headerOf({ state, headers }: ApplyContext): ResponseHeaderFields {
  return headers.at(state.store.revision);
}

function checkAlarms({ alarms }: State, takesSpace: () => boolean): void {
  if (alarms.isRaised(AlarmType.CORRUPT)) throw etcdError("corrupt");
  if (alarms.isRaised(AlarmType.NOSPACE) && takesSpace()) throw etcdError("noSpace");
}

function* changeKeys(operation: Operation, context: ApplyContext): Work<Buffer> {
  const { state, isOrigin, headers, allowance } = context;
  checkAlarms(state, () => someOperation(operation, isPut));
  const result = yield* write(state.store, operation, isOrigin, allowance);
  return isOrigin ? yield* encodeResult(state.store, result, headers, context.recipient) : NO_BYTES;
}

function compact(request: Buffer, context: ApplyContext): Buffer {
  checkAlarms(context.state, () => false);
  // Watchers that are in step must get their events before those are compacted.
  context.notifyWatchers();
  context.state.store.compact(Number(codecs.CompactionRequest.decode(request).revision));
  return codecs.CompactionResponse.encode({ header: headerOf(context) });
}

function publish(request: Buffer, { state }: ApplyContext): Buffer {
  const [member, listing] = unpackViews(request) as Publication;
  state.directory.set(member, listing);
  return NO_BYTES;
}

/** The roster itself changed when the entry was appended. */
function forgetRemoved({ state, entry }: ApplyContext): Buffer {
  const removed = entry.configuration === undefined ? [] : toRoster(entry.configuration).removed;
  for (const id of removed) state.directory.delete(id);
  return NO_BYTES;
}

function changeAlarm(request: Buffer, context: ApplyContext): Buffer {
  const { alarms } = context.state;
  const { action, ...alarm } = codecs.AlarmRequest.decode(request);
  const raises = action === AlarmAction.ACTIVATE && alarm.alarm !== AlarmType.NONE;
  if (raises) alarms.raise(alarm);
  const isChanged = raises || (action === AlarmAction.DEACTIVATE && alarms.clear(alarm));
  return codecs.AlarmResponse.encode({
    header: headerOf(context),
    alarms: isChanged ? [alarm] : [],
  });
}

function grantLease(request: Buffer, context: ApplyContext): Buffer {
  const { state, entry, isOrigin } = context;
  checkAlarms(state, () => true);
  const { ID, TTL } = codecs.LeaseGrantRequest.decode(request);
  state.leases.grant(ID, Number(TTL), entry.index);
  return isOrigin
    ? codecs.LeaseGrantResponse.encode({ header: headerOf(context), ID, TTL })
    : NO_BYTES;
}

function renewLease(request: Buffer, context: ApplyContext): Buffer {
  const { state, entry, isOrigin } = context;
  const { ID } = codecs.LeaseKeepAliveRequest.decode(request);
  const lease = state.leases.all.get(ID);
  if (lease !== undefined) state.leases.renew(lease, entry.index);
  if (!isOrigin) return NO_BYTES;
  return codecs.LeaseKeepAliveResponse.encode({
    header: headerOf(context),
    ID,
    TTL: lease?.ttlSeconds,
  });
}

function* revokeLease(request: Buffer, context: ApplyContext): Work<Buffer> {
  const { state } = context;
  checkAlarms(state, () => false);
  yield* state.leases.revoke(codecs.LeaseRevokeRequest.decode(request).ID, state.store);
  return context.isOrigin
    ? codecs.LeaseRevokeResponse.encode({ header: headerOf(context) })
    : NO_BYTES;
}

function* expireLeases(request: Buffer, { state, entry }: ApplyContext): Work<Buffer> {
  const { leases, store } = state;
  const [term, due] = unpackViews(request) as Expiry;
  if (term !== entry.term) return NO_BYTES;
  let sliceStart = store.timeline.length;
  for (const [id, renewedIndex] of due) {
    if (leases.all.get(id)?.renewedIndex === renewedIndex) yield* leases.revoke(id, store);
    if (store.timeline.length - sliceStart < SLICE) continue;
    sliceStart = store.timeline.length;
    yield;
  }
  return NO_BYTES;
}

function endEpoch(request: Buffer, { state, entry }: ApplyContext): Buffer {
  const [term, epoch] = unpackViews(request) as EpochEnd;
  if (term === entry.term) state.leases.advanceEpoch(epoch);
  return NO_BYTES;
}
