// etcd's flags for parts that quorate does not have. One that only tunes such a part is ignored.
// One that asks for behaviour on which the operator may rely is refused.
import { ignored, refused } from "./flags.ts";
import type { Flag, FlagTable } from "./flags.ts";
import { boolean, duration, integer, listOf, named, oneOf, path, text } from "./formats.ts";
import type { Format } from "./formats.ts";

const number = integer();

/** Ignores several flags for one reason. Most had an `experimental-` name at some time. */
function ignore(why: string, formats: Record<string, Format<unknown>>): FlagTable {
  const flags = Object.entries(formats).map(([name, format]): [string, Flag] => [
    name,
    { ...ignored(format, format === text ? "" : "0", why), aliases: [`experimental-${name}`] },
  ]);
  return Object.fromEntries(flags);
}

const gateNames = oneOf(
  "AllAlpha",
  "AllBeta",
  "CompactHashCheck",
  "FastLeaseKeepAlive",
  "InitialCorruptCheck",
  "LeaseCheckpoint",
  "LeaseCheckpointPersist",
  "PriorityRequest",
  "SetMemberLocalAddr",
  "StopGRPCServiceOnDefrag",
  "TxnModeWriteWithSharedBuffer",
);

/** A gate that is not listed might guard something, so it is an error. */
const gate: Format<unknown> = {
  name: "gate=boolean",
  expected: `NAME=true or NAME=false, with NAME ${gateNames.expected}`,
  parse: (pair) => gateNames.parse(named(boolean).parse(pair)?.[0] ?? ""),
};

const NO_DISCOVERY = "list the members in --initial-cluster instead";
const NO_V2 = "quorate serves only etcd's v3 API";

export const foreignFlags = {
  ...ignore("quorate cuts its log as soon as the state is on disk", {
    "snapshot-count": number,
    "snapshot-catchup-entries": number,
    "max-snapshots": number,
    "max-wals": number,
  }),
  ...ignore("quorate keeps its state in LevelDB, not bbolt", {
    "backend-batch-interval": duration,
    "backend-batch-limit": number,
    "backend-bbolt-freelist-type": text,
    "memory-mlock": boolean,
    "txn-mode-write-with-shared-buffer": boolean,
  }),
  ...ignore("quorate compacts and frees space without blocking requests", {
    "compaction-batch-limit": number,
    "compaction-sleep-interval": duration,
    "bootstrap-defrag-threshold-megabytes": number,
    "stop-grpc-service-on-defrag": boolean,
  }),
  ...ignore("quorate always checks its data for damage", {
    "initial-corrupt-check": boolean,
    "corrupt-check-time": duration,
    "compact-hash-check-enabled": boolean,
    "compact-hash-check-time": duration,
  }),
  ...ignore("leases always keep their remaining time", {
    "enable-lease-checkpoint": boolean,
    "enable-lease-checkpoint-persist": boolean,
  }),
  ...ignore("quorate always holds a pre-vote, and needs no head start", {
    "pre-vote": boolean,
    "initial-election-tick-advance": boolean,
  }),
  ...ignore("quorate always syncs its writes", { "unsafe-no-fsync": boolean }),
  ...ignore("quorate has no such timer", {
    "downgrade-check-time": duration,
    "wait-cluster-ready-timeout": duration,
    "warning-apply-duration": duration,
    "warning-unary-request-duration": duration,
    "grpc-keepalive-min-time": duration,
    "raft-read-timeout": duration,
    "raft-write-timeout": duration,
  }),
  ...ignore("Node chooses the socket options", {
    "socket-reuse-address": boolean,
    "socket-reuse-port": boolean,
    "set-member-localaddr": boolean,
  }),
  ...ignore("logs are JSON lines, set by --log-level and --log-outputs alone", {
    logger: text,
    debug: boolean,
    "log-format": text,
    "log-package-levels": text,
    "enable-log-rotation": boolean,
    "log-rotation-config-json": text,
  }),
  ...ignore("quorate has neither Go's profiler nor tracing", {
    "enable-pprof": boolean,
    "enable-distributed-tracing": boolean,
    "distributed-tracing-address": text,
    "distributed-tracing-service-name": text,
    "distributed-tracing-instance-id": text,
    "distributed-tracing-sampling-rate": number,
  }),
  ...ignore("quorate has no discovery", {
    "discovery-fallback": text,
    "discovery-proxy": text,
    "discovery-srv-name": text,
    "discovery-dial-timeout": duration,
    "discovery-request-timeout": duration,
    "discovery-keepalive-time": duration,
    "discovery-keepalive-timeout": duration,
    "discovery-insecure-transport": boolean,
    "discovery-insecure-skip-tls-verify": boolean,
    "discovery-cert": text,
    "discovery-key": text,
    "discovery-cacert": text,
    "discovery-user": text,
    "discovery-password": text,
  }),
  ...ignore(NO_V2, {
    "v2-deprecation": text,
    "proxy-failure-wait": number,
    "proxy-refresh-interval": number,
    "proxy-dial-timeout": number,
    "proxy-write-timeout": number,
    "proxy-read-timeout": number,
  }),
  "feature-gates": ignored(listOf(gate), "", "damage checks and lease checkpoints are always on"),

  "wal-dir": refused(path, "", "the log lives in wal/ in the data folder; mount its disk there"),
  "listen-client-http-urls": refused(text, "", "--listen-client-urls serves both gRPC and HTTP"),
  discovery: refused(text, "", NO_DISCOVERY),
  "discovery-srv": refused(text, "", NO_DISCOVERY),
  "discovery-token": refused(text, "", NO_DISCOVERY),
  "discovery-endpoints": refused(text, "", NO_DISCOVERY),
  "enable-v2": refused(boolean, "false", NO_V2),
  "experimental-enable-v2v3": refused(text, "", NO_V2),
  proxy: refused(text, "off", NO_V2),
};
