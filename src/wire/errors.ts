import { messageOf } from "../base/message-of.ts";

/** gRPC's status codes, spelled as etcd's metrics and messages spell them. */
export enum Code {
  OK = 0,
  Canceled = 1,
  Unknown = 2,
  InvalidArgument = 3,
  DeadlineExceeded = 4,
  NotFound = 5,
  AlreadyExists = 6,
  PermissionDenied = 7,
  ResourceExhausted = 8,
  FailedPrecondition = 9,
  Aborted = 10,
  OutOfRange = 11,
  Unimplemented = 12,
  Internal = 13,
  Unavailable = 14,
  DataLoss = 15,
  Unauthenticated = 16,
}

/** The one kind of error that a client may see. Any other is a bug or a broken disk. */
export class EtcdError extends Error {
  override readonly name: string = "EtcdError";
  readonly code: Code;

  constructor(code: Code, message: string) {
    super(message);
    this.code = code;
  }
}

// Clients recognise errors by their text, so these match etcd's to the letter.
const errors = {
  emptyKey: [Code.InvalidArgument, "key is not provided"],
  keyNotFound: [Code.InvalidArgument, "key not found"],
  valueProvided: [Code.InvalidArgument, "value is provided"],
  leaseProvided: [Code.InvalidArgument, "lease is provided"],
  tooManyOps: [Code.InvalidArgument, "too many operations in txn request"],
  duplicateKey: [Code.InvalidArgument, "duplicate key given in txn request"],
  invalidSortOption: [Code.InvalidArgument, "invalid sort option"],
  compacted: [Code.OutOfRange, "mvcc: required revision has been compacted"],
  futureRevision: [Code.OutOfRange, "mvcc: required revision is a future revision"],
  noSpace: [Code.ResourceExhausted, "mvcc: database space exceeded"],
  leaseNotFound: [Code.NotFound, "requested lease not found"],
  leaseExists: [Code.FailedPrecondition, "lease already exists"],
  leaseTtlTooLarge: [Code.OutOfRange, "too large lease TTL"],
  memberExists: [Code.FailedPrecondition, "member ID already exist"],
  peerUrlExists: [Code.FailedPrecondition, "Peer URLs already exists"],
  notEnoughStartedMembers: [
    Code.FailedPrecondition,
    "re-configuration failed due to not enough started members",
  ],
  badMemberUrls: [Code.InvalidArgument, "given member URLs are invalid"],
  memberNotFound: [Code.NotFound, "member not found"],
  memberNotLearner: [Code.FailedPrecondition, "can only promote a learner member"],
  learnerNotReady: [
    Code.FailedPrecondition,
    "can only promote a learner member which is in sync with leader",
  ],
  tooManyLearners: [Code.FailedPrecondition, "too many learner members in cluster"],
  requestTooLarge: [Code.InvalidArgument, "request is too large"],
  tooManyRequests: [Code.ResourceExhausted, "too many requests"],
  rootUserMissing: [Code.FailedPrecondition, "root user does not exist"],
  rootRoleMissing: [Code.FailedPrecondition, "root user does not have root role"],
  userExists: [Code.FailedPrecondition, "user name already exists"],
  userEmpty: [Code.InvalidArgument, "user name is empty"],
  userNotFound: [Code.FailedPrecondition, "user name not found"],
  roleExists: [Code.FailedPrecondition, "role name already exists"],
  roleNotFound: [Code.FailedPrecondition, "role name not found"],
  roleEmpty: [Code.InvalidArgument, "role name is empty"],
  authFailed: [Code.InvalidArgument, "authentication failed, invalid user ID or password"],
  permissionNotGiven: [Code.InvalidArgument, "permission not given"],
  permissionDenied: [Code.PermissionDenied, "permission denied"],
  roleNotGranted: [Code.FailedPrecondition, "role is not granted to the user"],
  permissionNotGranted: [Code.FailedPrecondition, "permission is not granted to the role"],
  authNotEnabled: [Code.FailedPrecondition, "authentication is not enabled"],
  invalidAuthToken: [Code.Unauthenticated, "invalid auth token"],
  invalidAuthManagement: [Code.InvalidArgument, "invalid auth management"],
  authRevisionOld: [Code.InvalidArgument, "revision of auth store is old"],
  noLeader: [Code.Unavailable, "no leader"],
  notLeader: [Code.FailedPrecondition, "not leader"],
  stopped: [Code.Unavailable, "server stopped"],
  timeout: [Code.Unavailable, "request timed out"],
  unhealthy: [Code.Unavailable, "unhealthy cluster"],
  corrupt: [Code.DataLoss, "corrupt cluster"],
  notSupportedForLearner: [Code.FailedPrecondition, "rpc not supported for learner"],
  badTransferee: [Code.FailedPrecondition, "bad leader transferee"],
  canceled: [Code.Canceled, "request canceled"],
} as const;

export type ErrorName = keyof typeof errors;

export function etcdError(name: ErrorName): EtcdError {
  const [code, text] = errors[name];
  return new EtcdError(code, `etcdserver: ${text}`);
}

export function isEtcdError(error: unknown, name: ErrorName): boolean {
  return error instanceof EtcdError && error.message === `etcdserver: ${errors[name][1]}`;
}

/** etcd's Lock and Election services keep an error's text, and lose its code. */
export const withoutCode = ({ message }: EtcdError): EtcdError =>
  new EtcdError(Code.Unknown, message);

/** What gRPC answers to bytes that are not the message that the method takes. */
export function malformed(cause: unknown): EtcdError {
  if (cause instanceof EtcdError) return cause;
  return new EtcdError(Code.Internal, `grpc: error unmarshalling request: ${messageOf(cause)}`);
}
