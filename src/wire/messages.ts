// Generated from proto/ by `npm run generate`. Do not edit.

export enum SortOrder {
  NONE = 0,
  ASCEND = 1,
  DESCEND = 2,
}

export enum SortTarget {
  KEY = 0,
  VERSION = 1,
  CREATE = 2,
  MOD = 3,
  VALUE = 4,
}

export enum CompareResult {
  EQUAL = 0,
  GREATER = 1,
  LESS = 2,
  NOT_EQUAL = 3,
}

export enum CompareTarget {
  VERSION = 0,
  CREATE = 1,
  MOD = 2,
  VALUE = 3,
  LEASE = 4,
}

export enum AlarmType {
  NONE = 0,
  NOSPACE = 1,
  CORRUPT = 2,
}

export enum AlarmAction {
  GET = 0,
  ACTIVATE = 1,
  DEACTIVATE = 2,
}

export enum DowngradeAction {
  VALIDATE = 0,
  ENABLE = 1,
  CANCEL = 2,
}

export enum FilterType {
  NOPUT = 0,
  NODELETE = 1,
}

export enum PermissionType {
  READ = 0,
  WRITE = 1,
  READWRITE = 2,
}

export enum EventType {
  PUT = 0,
  DELETE = 1,
}

export type AuthEnableRequest = Record<string, never>;

export type AuthDisableRequest = Record<string, never>;

export type AuthStatusRequest = Record<string, never>;

export interface AuthenticateRequest {
  name: string;
  password: string;
}

export interface AuthUserAddRequest {
  name: string;
  password: string;
  options: UserAddOptions | null;
  hashedPassword: string;
}

export interface AuthUserGetRequest {
  name: string;
}

export interface AuthUserDeleteRequest {
  name: string;
}

export interface AuthUserChangePasswordRequest {
  name: string;
  password: string;
  hashedPassword: string;
}

export interface AuthUserGrantRoleRequest {
  user: string;
  role: string;
}

export interface AuthUserRevokeRoleRequest {
  name: string;
  role: string;
}

export interface AuthRoleAddRequest {
  name: string;
}

export interface AuthRoleGetRequest {
  role: string;
}

export type AuthUserListRequest = Record<string, never>;

export type AuthRoleListRequest = Record<string, never>;

export interface AuthRoleDeleteRequest {
  role: string;
}

export interface AuthRoleGrantPermissionRequest {
  name: string;
  perm: Permission | null;
}

export interface AuthRoleRevokePermissionRequest {
  role: string;
  key: Buffer;
  rangeEnd: Buffer;
}

export interface AuthEnableResponse {
  header: ResponseHeader | null;
}

export interface AuthDisableResponse {
  header: ResponseHeader | null;
}

export interface AuthStatusResponse {
  header: ResponseHeader | null;
  enabled: boolean;
  authRevision: bigint;
}

export interface AuthenticateResponse {
  header: ResponseHeader | null;
  token: string;
}

export interface AuthUserAddResponse {
  header: ResponseHeader | null;
}

export interface AuthUserGetResponse {
  header: ResponseHeader | null;
  roles: string[];
}

export interface AuthUserDeleteResponse {
  header: ResponseHeader | null;
}

export interface AuthUserChangePasswordResponse {
  header: ResponseHeader | null;
}

export interface AuthUserGrantRoleResponse {
  header: ResponseHeader | null;
}

export interface AuthUserRevokeRoleResponse {
  header: ResponseHeader | null;
}

export interface AuthRoleAddResponse {
  header: ResponseHeader | null;
}

export interface AuthRoleGetResponse {
  header: ResponseHeader | null;
  perm: Permission[];
}

export interface AuthRoleListResponse {
  header: ResponseHeader | null;
  roles: string[];
}

export interface AuthUserListResponse {
  header: ResponseHeader | null;
  users: string[];
}

export interface AuthRoleDeleteResponse {
  header: ResponseHeader | null;
}

export interface AuthRoleGrantPermissionResponse {
  header: ResponseHeader | null;
}

export interface AuthRoleRevokePermissionResponse {
  header: ResponseHeader | null;
}

export interface ResponseHeader {
  clusterId: bigint;
  memberId: bigint;
  revision: bigint;
  raftTerm: bigint;
}

export interface Member {
  ID: bigint;
  name: string;
  peerURLs: string[];
  clientURLs: string[];
  isLearner: boolean;
}

export interface MemberAddRequest {
  peerURLs: string[];
  isLearner: boolean;
}

export interface MemberAddResponse {
  header: ResponseHeader | null;
  member: Member | null;
  members: Member[];
}

export interface MemberRemoveRequest {
  ID: bigint;
}

export interface MemberRemoveResponse {
  header: ResponseHeader | null;
  members: Member[];
}

export interface MemberUpdateRequest {
  ID: bigint;
  peerURLs: string[];
}

export interface MemberUpdateResponse {
  header: ResponseHeader | null;
  members: Member[];
}

export interface MemberListRequest {
  linearizable: boolean;
}

export interface MemberListResponse {
  header: ResponseHeader | null;
  members: Member[];
}

export interface MemberPromoteRequest {
  ID: bigint;
}

export interface MemberPromoteResponse {
  header: ResponseHeader | null;
  members: Member[];
}

export interface RangeRequest {
  key: Buffer;
  rangeEnd: Buffer;
  limit: bigint;
  revision: bigint;
  sortOrder: SortOrder;
  sortTarget: SortTarget;
  serializable: boolean;
  keysOnly: boolean;
  countOnly: boolean;
  minModRevision: bigint;
  maxModRevision: bigint;
  minCreateRevision: bigint;
  maxCreateRevision: bigint;
}

export interface RangeResponse {
  header: ResponseHeader | null;
  kvs: KeyValue[];
  more: boolean;
  count: bigint;
}

export interface PutRequest {
  key: Buffer;
  value: Buffer;
  lease: bigint;
  prevKv: boolean;
  ignoreValue: boolean;
  ignoreLease: boolean;
}

export interface PutResponse {
  header: ResponseHeader | null;
  prevKv: KeyValue | null;
}

export interface DeleteRangeRequest {
  key: Buffer;
  rangeEnd: Buffer;
  prevKv: boolean;
}

export interface DeleteRangeResponse {
  header: ResponseHeader | null;
  deleted: bigint;
  prevKvs: KeyValue[];
}

export interface RequestOp {
  requestRange?: RangeRequest;
  requestPut?: PutRequest;
  requestDeleteRange?: DeleteRangeRequest;
  requestTxn?: TxnRequest;
}

export interface ResponseOp {
  responseRange?: RangeResponse;
  responsePut?: PutResponse;
  responseDeleteRange?: DeleteRangeResponse;
  responseTxn?: TxnResponse;
}

export interface Compare {
  result: CompareResult;
  target: CompareTarget;
  key: Buffer;
  version?: bigint;
  createRevision?: bigint;
  modRevision?: bigint;
  value?: Buffer;
  lease?: bigint;
  rangeEnd: Buffer;
}

export interface TxnRequest {
  compare: Compare[];
  success: RequestOp[];
  failure: RequestOp[];
}

export interface TxnResponse {
  header: ResponseHeader | null;
  succeeded: boolean;
  responses: ResponseOp[];
}

export interface CompactionRequest {
  revision: bigint;
  physical: boolean;
}

export interface CompactionResponse {
  header: ResponseHeader | null;
}

export interface RangeStreamResponse {
  rangeResponse: RangeResponse | null;
}

export interface LeaseGrantRequest {
  TTL: bigint;
  ID: bigint;
}

export interface LeaseGrantResponse {
  header: ResponseHeader | null;
  ID: bigint;
  TTL: bigint;
  error: string;
}

export interface LeaseRevokeRequest {
  ID: bigint;
}

export interface LeaseRevokeResponse {
  header: ResponseHeader | null;
}

export interface LeaseKeepAliveRequest {
  ID: bigint;
}

export interface LeaseKeepAliveResponse {
  header: ResponseHeader | null;
  ID: bigint;
  TTL: bigint;
}

export interface LeaseTimeToLiveRequest {
  ID: bigint;
  keys: boolean;
}

export interface LeaseTimeToLiveResponse {
  header: ResponseHeader | null;
  ID: bigint;
  TTL: bigint;
  grantedTTL: bigint;
  keys: Buffer[];
}

export type LeaseLeasesRequest = Record<string, never>;

export interface LeaseStatus {
  ID: bigint;
}

export interface LeaseLeasesResponse {
  header: ResponseHeader | null;
  leases: LeaseStatus[];
}

export type HashRequest = Record<string, never>;

export interface HashKVRequest {
  revision: bigint;
}

export interface HashKVResponse {
  header: ResponseHeader | null;
  hash: number;
  compactRevision: bigint;
  hashRevision: bigint;
}

export interface HashResponse {
  header: ResponseHeader | null;
  hash: number;
}

export type SnapshotRequest = Record<string, never>;

export interface SnapshotResponse {
  header: ResponseHeader | null;
  remainingBytes: bigint;
  blob: Buffer;
  version: string;
}

export type DefragmentRequest = Record<string, never>;

export interface DefragmentResponse {
  header: ResponseHeader | null;
}

export interface MoveLeaderRequest {
  targetID: bigint;
}

export interface MoveLeaderResponse {
  header: ResponseHeader | null;
}

export interface AlarmRequest {
  action: AlarmAction;
  memberID: bigint;
  alarm: AlarmType;
}

export interface AlarmMember {
  memberID: bigint;
  alarm: AlarmType;
}

export interface AlarmResponse {
  header: ResponseHeader | null;
  alarms: AlarmMember[];
}

export interface DowngradeRequest {
  action: DowngradeAction;
  version: string;
}

export interface DowngradeResponse {
  header: ResponseHeader | null;
  version: string;
}

export type StatusRequest = Record<string, never>;

export interface StatusResponse {
  header: ResponseHeader | null;
  version: string;
  dbSize: bigint;
  leader: bigint;
  raftIndex: bigint;
  raftTerm: bigint;
  raftAppliedIndex: bigint;
  errors: string[];
  dbSizeInUse: bigint;
  isLearner: boolean;
  storageVersion: string;
  dbSizeQuota: bigint;
  downgradeInfo: DowngradeInfo | null;
}

export interface DowngradeInfo {
  enabled: boolean;
  targetVersion: string;
}

export interface WatchRequest {
  createRequest?: WatchCreateRequest;
  cancelRequest?: WatchCancelRequest;
  progressRequest?: WatchProgressRequest;
}

export interface WatchCreateRequest {
  key: Buffer;
  rangeEnd: Buffer;
  startRevision: bigint;
  progressNotify: boolean;
  filters: FilterType[];
  prevKv: boolean;
  watchId: bigint;
  fragment: boolean;
}

export interface WatchCancelRequest {
  watchId: bigint;
}

export type WatchProgressRequest = Record<string, never>;

export interface WatchResponse {
  header: ResponseHeader | null;
  watchId: bigint;
  created: boolean;
  canceled: boolean;
  compactRevision: bigint;
  cancelReason: string;
  fragment: boolean;
  events: Event[];
}

export interface UserAddOptions {
  noPassword: boolean;
}

export interface User {
  name: Buffer;
  password: Buffer;
  roles: string[];
  options: UserAddOptions | null;
}

export interface Permission {
  permType: PermissionType;
  key: Buffer;
  rangeEnd: Buffer;
}

export interface Role {
  name: Buffer;
  keyPermission: Permission[];
}

export interface CampaignRequest {
  name: Buffer;
  lease: bigint;
  value: Buffer;
}

export interface CampaignResponse {
  header: ResponseHeader | null;
  leader: LeaderKey | null;
}

export interface LeaderKey {
  name: Buffer;
  key: Buffer;
  rev: bigint;
  lease: bigint;
}

export interface LeaderRequest {
  name: Buffer;
}

export interface LeaderResponse {
  header: ResponseHeader | null;
  kv: KeyValue | null;
}

export interface ResignRequest {
  leader: LeaderKey | null;
}

export interface ResignResponse {
  header: ResponseHeader | null;
}

export interface ProclaimRequest {
  leader: LeaderKey | null;
  value: Buffer;
}

export interface ProclaimResponse {
  header: ResponseHeader | null;
}

export interface KeyValue {
  key: Buffer;
  createRevision: bigint;
  modRevision: bigint;
  version: bigint;
  value: Buffer;
  lease: bigint;
}

export interface Event {
  type: EventType;
  kv: KeyValue | null;
  prevKv: KeyValue | null;
}

export interface LockRequest {
  name: Buffer;
  lease: bigint;
}

export interface LockResponse {
  header: ResponseHeader | null;
  key: Buffer;
}

export interface UnlockRequest {
  key: Buffer;
}

export interface UnlockResponse {
  header: ResponseHeader | null;
}

export interface Messages {
  AuthEnableRequest: AuthEnableRequest;
  AuthDisableRequest: AuthDisableRequest;
  AuthStatusRequest: AuthStatusRequest;
  AuthenticateRequest: AuthenticateRequest;
  AuthUserAddRequest: AuthUserAddRequest;
  AuthUserGetRequest: AuthUserGetRequest;
  AuthUserDeleteRequest: AuthUserDeleteRequest;
  AuthUserChangePasswordRequest: AuthUserChangePasswordRequest;
  AuthUserGrantRoleRequest: AuthUserGrantRoleRequest;
  AuthUserRevokeRoleRequest: AuthUserRevokeRoleRequest;
  AuthRoleAddRequest: AuthRoleAddRequest;
  AuthRoleGetRequest: AuthRoleGetRequest;
  AuthUserListRequest: AuthUserListRequest;
  AuthRoleListRequest: AuthRoleListRequest;
  AuthRoleDeleteRequest: AuthRoleDeleteRequest;
  AuthRoleGrantPermissionRequest: AuthRoleGrantPermissionRequest;
  AuthRoleRevokePermissionRequest: AuthRoleRevokePermissionRequest;
  AuthEnableResponse: AuthEnableResponse;
  AuthDisableResponse: AuthDisableResponse;
  AuthStatusResponse: AuthStatusResponse;
  AuthenticateResponse: AuthenticateResponse;
  AuthUserAddResponse: AuthUserAddResponse;
  AuthUserGetResponse: AuthUserGetResponse;
  AuthUserDeleteResponse: AuthUserDeleteResponse;
  AuthUserChangePasswordResponse: AuthUserChangePasswordResponse;
  AuthUserGrantRoleResponse: AuthUserGrantRoleResponse;
  AuthUserRevokeRoleResponse: AuthUserRevokeRoleResponse;
  AuthRoleAddResponse: AuthRoleAddResponse;
  AuthRoleGetResponse: AuthRoleGetResponse;
  AuthRoleListResponse: AuthRoleListResponse;
  AuthUserListResponse: AuthUserListResponse;
  AuthRoleDeleteResponse: AuthRoleDeleteResponse;
  AuthRoleGrantPermissionResponse: AuthRoleGrantPermissionResponse;
  AuthRoleRevokePermissionResponse: AuthRoleRevokePermissionResponse;
  ResponseHeader: ResponseHeader;
  Member: Member;
  MemberAddRequest: MemberAddRequest;
  MemberAddResponse: MemberAddResponse;
  MemberRemoveRequest: MemberRemoveRequest;
  MemberRemoveResponse: MemberRemoveResponse;
  MemberUpdateRequest: MemberUpdateRequest;
  MemberUpdateResponse: MemberUpdateResponse;
  MemberListRequest: MemberListRequest;
  MemberListResponse: MemberListResponse;
  MemberPromoteRequest: MemberPromoteRequest;
  MemberPromoteResponse: MemberPromoteResponse;
  RangeRequest: RangeRequest;
  RangeResponse: RangeResponse;
  PutRequest: PutRequest;
  PutResponse: PutResponse;
  DeleteRangeRequest: DeleteRangeRequest;
  DeleteRangeResponse: DeleteRangeResponse;
  RequestOp: RequestOp;
  ResponseOp: ResponseOp;
  Compare: Compare;
  TxnRequest: TxnRequest;
  TxnResponse: TxnResponse;
  CompactionRequest: CompactionRequest;
  CompactionResponse: CompactionResponse;
  RangeStreamResponse: RangeStreamResponse;
  LeaseGrantRequest: LeaseGrantRequest;
  LeaseGrantResponse: LeaseGrantResponse;
  LeaseRevokeRequest: LeaseRevokeRequest;
  LeaseRevokeResponse: LeaseRevokeResponse;
  LeaseKeepAliveRequest: LeaseKeepAliveRequest;
  LeaseKeepAliveResponse: LeaseKeepAliveResponse;
  LeaseTimeToLiveRequest: LeaseTimeToLiveRequest;
  LeaseTimeToLiveResponse: LeaseTimeToLiveResponse;
  LeaseLeasesRequest: LeaseLeasesRequest;
  LeaseStatus: LeaseStatus;
  LeaseLeasesResponse: LeaseLeasesResponse;
  HashRequest: HashRequest;
  HashKVRequest: HashKVRequest;
  HashKVResponse: HashKVResponse;
  HashResponse: HashResponse;
  SnapshotRequest: SnapshotRequest;
  SnapshotResponse: SnapshotResponse;
  DefragmentRequest: DefragmentRequest;
  DefragmentResponse: DefragmentResponse;
  MoveLeaderRequest: MoveLeaderRequest;
  MoveLeaderResponse: MoveLeaderResponse;
  AlarmRequest: AlarmRequest;
  AlarmMember: AlarmMember;
  AlarmResponse: AlarmResponse;
  DowngradeRequest: DowngradeRequest;
  DowngradeResponse: DowngradeResponse;
  StatusRequest: StatusRequest;
  StatusResponse: StatusResponse;
  DowngradeInfo: DowngradeInfo;
  WatchRequest: WatchRequest;
  WatchCreateRequest: WatchCreateRequest;
  WatchCancelRequest: WatchCancelRequest;
  WatchProgressRequest: WatchProgressRequest;
  WatchResponse: WatchResponse;
  UserAddOptions: UserAddOptions;
  User: User;
  Permission: Permission;
  Role: Role;
  CampaignRequest: CampaignRequest;
  CampaignResponse: CampaignResponse;
  LeaderKey: LeaderKey;
  LeaderRequest: LeaderRequest;
  LeaderResponse: LeaderResponse;
  ResignRequest: ResignRequest;
  ResignResponse: ResignResponse;
  ProclaimRequest: ProclaimRequest;
  ProclaimResponse: ProclaimResponse;
  KeyValue: KeyValue;
  Event: Event;
  LockRequest: LockRequest;
  LockResponse: LockResponse;
  UnlockRequest: UnlockRequest;
  UnlockResponse: UnlockResponse;
}

export interface Methods {
  AuthEnable: { request: AuthEnableRequest; response: AuthEnableResponse };
  AuthDisable: { request: AuthDisableRequest; response: AuthDisableResponse };
  AuthStatus: { request: AuthStatusRequest; response: AuthStatusResponse };
  Authenticate: { request: AuthenticateRequest; response: AuthenticateResponse };
  UserAdd: { request: AuthUserAddRequest; response: AuthUserAddResponse };
  UserGet: { request: AuthUserGetRequest; response: AuthUserGetResponse };
  UserList: { request: AuthUserListRequest; response: AuthUserListResponse };
  UserDelete: { request: AuthUserDeleteRequest; response: AuthUserDeleteResponse };
  UserChangePassword: {
    request: AuthUserChangePasswordRequest;
    response: AuthUserChangePasswordResponse;
  };
  UserGrantRole: { request: AuthUserGrantRoleRequest; response: AuthUserGrantRoleResponse };
  UserRevokeRole: { request: AuthUserRevokeRoleRequest; response: AuthUserRevokeRoleResponse };
  RoleAdd: { request: AuthRoleAddRequest; response: AuthRoleAddResponse };
  RoleGet: { request: AuthRoleGetRequest; response: AuthRoleGetResponse };
  RoleList: { request: AuthRoleListRequest; response: AuthRoleListResponse };
  RoleDelete: { request: AuthRoleDeleteRequest; response: AuthRoleDeleteResponse };
  RoleGrantPermission: {
    request: AuthRoleGrantPermissionRequest;
    response: AuthRoleGrantPermissionResponse;
  };
  RoleRevokePermission: {
    request: AuthRoleRevokePermissionRequest;
    response: AuthRoleRevokePermissionResponse;
  };
  MemberAdd: { request: MemberAddRequest; response: MemberAddResponse };
  MemberRemove: { request: MemberRemoveRequest; response: MemberRemoveResponse };
  MemberUpdate: { request: MemberUpdateRequest; response: MemberUpdateResponse };
  MemberList: { request: MemberListRequest; response: MemberListResponse };
  MemberPromote: { request: MemberPromoteRequest; response: MemberPromoteResponse };
  Range: { request: RangeRequest; response: RangeResponse };
  RangeStream: { request: RangeRequest; response: RangeStreamResponse };
  Put: { request: PutRequest; response: PutResponse };
  DeleteRange: { request: DeleteRangeRequest; response: DeleteRangeResponse };
  Txn: { request: TxnRequest; response: TxnResponse };
  Compact: { request: CompactionRequest; response: CompactionResponse };
  LeaseGrant: { request: LeaseGrantRequest; response: LeaseGrantResponse };
  LeaseRevoke: { request: LeaseRevokeRequest; response: LeaseRevokeResponse };
  LeaseKeepAlive: { request: LeaseKeepAliveRequest; response: LeaseKeepAliveResponse };
  LeaseTimeToLive: { request: LeaseTimeToLiveRequest; response: LeaseTimeToLiveResponse };
  LeaseLeases: { request: LeaseLeasesRequest; response: LeaseLeasesResponse };
  Alarm: { request: AlarmRequest; response: AlarmResponse };
  Status: { request: StatusRequest; response: StatusResponse };
  Defragment: { request: DefragmentRequest; response: DefragmentResponse };
  Hash: { request: HashRequest; response: HashResponse };
  HashKV: { request: HashKVRequest; response: HashKVResponse };
  Snapshot: { request: SnapshotRequest; response: SnapshotResponse };
  MoveLeader: { request: MoveLeaderRequest; response: MoveLeaderResponse };
  Downgrade: { request: DowngradeRequest; response: DowngradeResponse };
  Watch: { request: WatchRequest; response: WatchResponse };
  Campaign: { request: CampaignRequest; response: CampaignResponse };
  Proclaim: { request: ProclaimRequest; response: ProclaimResponse };
  Leader: { request: LeaderRequest; response: LeaderResponse };
  Observe: { request: LeaderRequest; response: LeaderResponse };
  Resign: { request: ResignRequest; response: ResignResponse };
  Lock: { request: LockRequest; response: LockResponse };
  Unlock: { request: UnlockRequest; response: UnlockResponse };
}
