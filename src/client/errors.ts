import { messageOf } from "../base/message-of.ts";
import { Code, EtcdError, etcdError, isEtcdError } from "../wire/errors.ts";
import type { ErrorName } from "../wire/errors.ts";

/** A write was sent, and no verdict came back. It may have taken effect, or may yet. */
export class UnknownOutcomeError extends EtcdError {
  override readonly name = "UnknownOutcomeError";

  constructor(cause: unknown) {
    const code = cause instanceof EtcdError ? cause.code : Code.Canceled;
    super(code, `the write may or may not have taken effect: ${messageOf(cause)}`);
    this.cause = cause;
  }
}

/** No member took the request, so it had no effect. */
export class UnavailableError extends EtcdError {
  override readonly name = "UnavailableError";

  constructor(message: string) {
    super(Code.Unavailable, message);
  }
}

/** The history that a read or a watch needs is gone. */
export class CompactedError extends EtcdError {
  override readonly name = "CompactedError";
  /** The oldest revision that is left. The cluster tells this to watches, but not to reads. */
  readonly compactRevision: number | undefined;

  constructor(compactRevision?: number) {
    const { code, message } = etcdError("compacted");
    super(code, message);
    this.compactRevision = compactRevision;
  }
}

/** The cluster refused a watch, or ended it. */
export class WatchCanceledError extends EtcdError {
  override readonly name = "WatchCanceledError";
  /** In the cluster's own words. */
  readonly reason: string;
  readonly wasRefused: boolean;

  constructor(reason: string, wasRefused: boolean) {
    const [, name, text = reason] = /^rpc error: code = (\w+) desc = (.*)$/s.exec(reason) ?? [];
    super(Code[name as keyof typeof Code] ?? Code.FailedPrecondition, text || "watch canceled");
    this.reason = reason;
    this.wasRefused = wasRefused;
  }
}

/** A lease, a lock or a leadership is no longer held, or can no longer be known to be. */
export class LostError extends EtcdError {
  override readonly name = "LostError";

  constructor(message: string) {
    super(Code.Aborted, message);
  }
}

export class ClosedError extends EtcdError {
  override readonly name = "ClosedError";

  constructor(what = "client") {
    super(Code.Canceled, `the ${what} is closed`);
  }
}

/** A new login cures it. */
export function isStaleToken(error: unknown): boolean {
  return (
    isEtcdError(error, "invalidAuthToken") ||
    isEtcdError(error, "userEmpty") ||
    isEtcdError(error, "authRevisionOld")
  );
}

/** The request had no effect, and another member or a later try may take it. */
export function wasTurnedAway(error: unknown): boolean {
  return (
    error instanceof UnavailableError ||
    isEtcdError(error, "noLeader") ||
    isEtcdError(error, "notSupportedForLearner") ||
    isEtcdError(error, "tooManyRequests")
  );
}

/** Errors that are verdicts on the request, whatever their code suggests. */
const VERDICT_TEXTS = /^(election|mutex|auth|bcrypt|membership): |^"leader" field /;
/** All but the first have a telling code, which the Lock and Election services turn to Unknown. */
const VERDICTS: readonly ErrorName[] = [
  "unhealthy",
  "permissionDenied",
  "leaseNotFound",
  "emptyKey",
  "requestTooLarge",
  "noSpace",
  "corrupt",
];
const MISHAPS = new Set([
  Code.Canceled,
  Code.Unknown,
  Code.DeadlineExceeded,
  Code.Internal,
  Code.Unavailable,
]);

/** The connection or the member failed. That says nothing of what became of the request. */
export function isMishap(error: unknown): boolean {
  return error instanceof EtcdError && MISHAPS.has(error.code) && !isVerdict(error);
}

function isVerdict(error: EtcdError): boolean {
  return (
    VERDICT_TEXTS.test(error.message) ||
    VERDICTS.some((name) => isEtcdError(error, name)) ||
    isStaleToken(error)
  );
}

/** Another member or a later try may do better. */
export function mayPass(error: unknown): boolean {
  return isMishap(error) || wasTurnedAway(error);
}
