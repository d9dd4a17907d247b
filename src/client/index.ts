// The package's main export: a client for quorate and etcd. docs/client.md is its manual.
//
// To read it, start at client.ts. Calls go down through connection.ts, which picks a member and
// retries, to link.ts and stream.ts, which speak gRPC. Watches go through watch.ts, watches.ts and
// watch-call.ts.
/// <reference types="node" preserve="true" />
export { connect } from "./client.ts";
export type { Client, StreamingMethod, UnaryMethod } from "./client.ts";
export type { CallOptions, ClientOptions } from "./connection.ts";
export type { Election, Leadership } from "./election.ts";
export {
  ClosedError,
  CompactedError,
  LostError,
  UnavailableError,
  UnknownOutcomeError,
  WatchCanceledError,
} from "./errors.ts";
export type { Page, PageOptions, Request, Response } from "./kv.ts";
export type { Lease, LeaseOptions } from "./lease.ts";
export type { Lock, LockOptions } from "./lock.ts";
export { compare, op } from "./operations.ts";
export type * from "./operations.ts";
export type { Bytes, Header, KeyValue, Keys } from "./values.ts";
export type { View } from "./view.ts";
export type { Progress, Watch, WatchEvent, WatchOptions } from "./watch.ts";
export { Code, EtcdError, isEtcdError } from "../wire/errors.ts";
export type { ErrorName } from "../wire/errors.ts";
export { AlarmAction, AlarmType, DowngradeAction, PermissionType } from "../wire/messages.ts";
