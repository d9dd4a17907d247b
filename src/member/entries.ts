// What is inside a log entry: a batch of the commands that were waiting at one member. That origin
// encodes it once, and the leader, the log and the peers pass the bytes along.
import type { Caller } from "../auth/caller.ts";
import { OperatorError } from "../base/operator-error.ts";
import { packToKeep, unpackViews } from "../base/packing.ts";
import { asBytes, asCount, asId, asList, asText } from "../raft/codec.ts";

/** The newest format of command that this release can apply. */
export const ENTRY_FORMAT = 1;

/** Format 1 has the kinds below 32, format 2 those from there to 63, and so on. */
export const formatOf = (kind: CommandKind): number => Math.floor(kind / 32) + 1;

/** These numbers are stored in logs: never change or reuse one, or add one to a released format. */
export enum CommandKind {
  Put = 1,
  DeleteRange = 2,
  Txn = 3,
  Compact = 4,
  Publish = 5,
  ChangeRoster = 6,
  Alarm = 7,
  LeaseGrant = 8,
  LeaseRenew = 9,
  LeaseRevoke = 10,
  LeaseExpire = 11,
  LeaseEpoch = 12,
  ChangeAuth = 20,
  OpenSession = 21,
  RenewSession = 22,
  CloseSessions = 23,
}

export interface Command {
  readonly kind: CommandKind;
  /** The client's own bytes, wherever those say all that is needed. */
  readonly request: Buffer;
  readonly caller: Caller;
}

/** Never repeats: `session` is drawn at each start of the origin, and `sequence` counts up. */
export interface BatchId {
  readonly session: bigint;
  readonly sequence: number;
}

export interface Batch extends BatchId {
  readonly commands: readonly Command[];
}

export function encodeBatch({ session, sequence, commands }: Batch): Buffer {
  const fields: unknown[] = [session, sequence];
  for (const { kind, request, caller } of commands) fields.push(kind, request, packCaller(caller));
  return packToKeep(fields);
}

export function decodeBatch(data: Buffer): Batch {
  const fields = asList(unpackViews(data));
  const commands: Command[] = [];
  for (let i = 2; i < fields.length; i += 3) {
    const kind: CommandKind = asCount(fields[i]);
    if (CommandKind[kind] === undefined) {
      throw new OperatorError(
        `the log has a command (${kind}) of a newer release; upgrade quorate`,
      );
    }
    commands.push({ kind, request: asBytes(fields[i + 1]), caller: asCaller(fields[i + 2]) });
  }
  return { session: asId(fields[0]), sequence: asCount(fields[1]), commands };
}

function packCaller(caller: Caller): unknown {
  return typeof caller === "string"
    ? caller === "member"
    : [caller.name, caller.loginRevision ?? 0];
}

function asCaller(field: unknown): Caller {
  if (typeof field === "boolean") return field ? "member" : "nobody";
  const [name, loginRevision] = asList(field);
  return { name: asText(name), loginRevision: asCount(loginRevision) || undefined };
}
