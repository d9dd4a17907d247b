// The commands that change users, roles and logins, and who may have proposed each command.
import type { Caller } from "../auth/caller.ts";
import { applyChange } from "../auth/changes.ts";
import type { AuthChange } from "../auth/changes.ts";
import { rules } from "../auth/rules.ts";
import type { Rule } from "../auth/rules.ts";
import type { EndedSession } from "../auth/sessions.ts";
import { packToKeep, unpackViews } from "../base/packing.ts";
import { etcdError } from "../wire/errors.ts";
import { NO_BYTES } from "../wire/protobuf.ts";
import { CommandKind } from "./entries.ts";
import type { State } from "./state.ts";

/** A permission may be taken away while a command waits in the log, so apply asks again. */
export const commandRules: { readonly [Kind in CommandKind]: Rule } = {
  [CommandKind.Put]: rules.Put,
  [CommandKind.DeleteRange]: rules.DeleteRange,
  [CommandKind.Txn]: rules.Txn,
  [CommandKind.Compact]: rules.Compact,
  [CommandKind.Alarm]: rules.Alarm,
  [CommandKind.LeaseGrant]: rules.LeaseGrant,
  [CommandKind.LeaseRenew]: rules.LeaseKeepAlive,
  [CommandKind.LeaseRevoke]: rules.LeaseRevoke,
  [CommandKind.ChangeAuth]: "root",
  [CommandKind.OpenSession]: "user",
  [CommandKind.RenewSession]: "member",
  [CommandKind.CloseSessions]: "member",
  [CommandKind.LeaseExpire]: "member",
  [CommandKind.LeaseEpoch]: "member",
  [CommandKind.Publish]: "member",
  // It takes effect when it is appended, so its origin checks it just before.
  [CommandKind.ChangeRoster]: "member",
};

export type SessionRequest = readonly [digest: string, ttlMs: number];

const SESSIONS_PER_COMMAND = 8192;

export function changeAuth(request: Buffer, { auth }: State): void {
  applyChange(auth, unpackViews(request) as AuthChange);
}

export function openSession(request: Buffer, caller: Caller, state: State, index: number): Buffer {
  const [digest, ttlMs] = unpackViews(request) as SessionRequest;
  if (!state.auth.isEnabled) throw etcdError("authNotEnabled");
  if (typeof caller === "string" || caller.loginRevision === undefined)
    throw etcdError("authFailed");
  state.auth.sessions.open(digest, [caller.name, caller.loginRevision, ttlMs, index]);
  return NO_BYTES;
}

export function renewSession(digest: Buffer, { auth }: State, index: number): Buffer {
  auth.sessions.renew(digest.toString(), index);
  return NO_BYTES;
}

export function closeSessions(request: Buffer, { auth }: State): Buffer {
  for (const ended of unpackViews(request) as EndedSession[]) auth.sessions.close(ended);
  return NO_BYTES;
}

/** The request of a `CloseSessions` command, if one is due. */
export function endedSessions({ auth }: State): Buffer | undefined {
  const ended = auth.sessions.ended(SESSIONS_PER_COMMAND);
  return ended.length === 0 ? undefined : packToKeep(ended);
}
