import { hostname } from "node:os";
import { OperatorError } from "../base/operator-error.ts";
import type { CompactionPolicy } from "../member/compactor.ts";
import { DEFAULT_SIZES } from "../member/environment.ts";
import type { Sizes } from "../member/environment.ts";
import type { Keepalive } from "../transport/sockets.ts";
import type { TlsOptions } from "../transport/tls/options.ts";
import type { WebAccess } from "../transport/web-pages.ts";
import { keepaliveOf, progressIntervalOf } from "./client-timers.ts";
import { quote, resolve } from "./flags.ts";
import type { Settings } from "./flags.ts";
import { duration, integer } from "./formats.ts";
import { firstGiven, placeOf } from "./place.ts";
import type { Place } from "./place.ts";
import { serverFlags } from "./server-flags.ts";
import type { ServerValues } from "./server-flags.ts";
import { clientTls, peerTls } from "./tls-config.ts";

export interface ServerConfig extends Place {
  /** Beware that `URL.port` is empty for its scheme's default port. */
  readonly listenClientUrls: URL[];
  readonly advertiseClientUrls: string[];
  readonly listenPeerUrls: URL[];
  readonly listenMetricsUrls: URL[];
  readonly initialClusterToken: string;
  readonly initialClusterState: "new" | "existing";
  readonly forceNewCluster: boolean;
  readonly strictReconfigCheck: boolean;
  readonly maxLearners: number;
  readonly sizes: Sizes;
  readonly autoCompaction: CompactionPolicy | undefined;
  readonly heartbeatMs: number;
  readonly electionMs: number;
  readonly maxRequestBytes: number;
  readonly maxTxnOps: number;
  readonly watchProgressIntervalMs: number;
  readonly maxConcurrentStreams: number;
  readonly clientKeepalive: Keepalive | undefined;
  readonly gateway: boolean;
  readonly webAccess: WebAccess;
  readonly clientTls: TlsOptions;
  readonly peerTls: TlsOptions;
  readonly extensiveMetrics: boolean;
  readonly authToken: string;
  readonly simpleTokenTtlMs: number;
  readonly bcryptCost: number;
  readonly logLevel: "debug" | "info" | "warn" | "error" | "fatal";
  readonly logOutputs: string[];
}

export function serverConfig(settings: Settings): ServerConfig {
  const values = resolve(serverFlags, settings);
  checkTiming(values);
  const quota = values["quota-backend-bytes"];
  return {
    ...placeOf(values, values["listen-peer-urls"].map(reachable)),
    listenClientUrls: listenUrls(values, "listen-client-urls"),
    advertiseClientUrls: firstGiven(
      values["advertise-client-urls"],
      values["listen-client-urls"].map(reachable),
    ),
    listenPeerUrls: listenUrls(values, "listen-peer-urls"),
    listenMetricsUrls: listenUrls(values, "listen-metrics-urls"),
    initialClusterToken: values["initial-cluster-token"],
    initialClusterState: values["initial-cluster-state"],
    forceNewCluster: values["force-new-cluster"],
    strictReconfigCheck: values["strict-reconfig-check"],
    maxLearners: values["max-learners"],
    sizes: {
      ...DEFAULT_SIZES,
      quotaBytes: quota < 0 ? Infinity : quota || DEFAULT_SIZES.quotaBytes,
    },
    autoCompaction: compactionPolicy(values),
    heartbeatMs: values["heartbeat-interval"],
    electionMs: values["election-timeout"],
    maxRequestBytes: values["max-request-bytes"],
    maxTxnOps: values["max-txn-ops"],
    watchProgressIntervalMs: progressIntervalOf(values),
    maxConcurrentStreams: values["max-concurrent-streams"],
    clientKeepalive: keepaliveOf(values),
    gateway: values["enable-grpc-gateway"],
    webAccess: { origins: values.cors, hosts: values["host-whitelist"] },
    clientTls: clientTls(values),
    peerTls: peerTls(values),
    extensiveMetrics: values.metrics === "extensive",
    authToken: values["auth-token"],
    simpleTokenTtlMs: values["auth-token-ttl"] * 1000,
    bcryptCost: values["bcrypt-cost"],
    logLevel: values["log-level"] === "panic" ? "fatal" : values["log-level"],
    logOutputs: values["log-outputs"],
  };
}

const HOUR_MS = 3_600_000;

function compactionPolicy(values: ServerValues): CompactionPolicy | undefined {
  const { "auto-compaction-mode": mode, "auto-compaction-retention": retention } = values;
  const count = integer(0).parse(retention || "0");
  const retentionMs = count === undefined ? duration.parse(retention) : count * HOUR_MS;
  if (retentionMs === 0) return undefined;
  if (mode === "revision" && count !== undefined) return { mode, revisions: count };
  if (mode === "periodic" && retentionMs !== undefined) return { mode, retentionMs };
  const expected = mode === "revision" ? "a number of revisions" : `hours or ${duration.expected}`;
  throw new OperatorError(`--auto-compaction-retention: ${quote(retention)} is not ${expected}`);
}

function checkTiming(values: ServerValues): void {
  const { "heartbeat-interval": heartbeatMs, "election-timeout": electionMs } = values;
  if (electionMs < 5 * heartbeatMs) {
    throw new OperatorError(
      `--election-timeout (${electionMs}) must be at least 5 times --heartbeat-interval (${heartbeatMs})`,
    );
  }
}

function listenUrls(
  values: ServerValues,
  name: "listen-client-urls" | "listen-peer-urls" | "listen-metrics-urls",
): URL[] {
  const urls = [...new Set(values[name])].map((url) => new URL(url));
  if (urls.length === 0 && name !== "listen-metrics-urls") {
    throw new OperatorError(`--${name} is empty; give it at least one URL`);
  }
  return urls;
}

/** Nobody can connect to "every address", so the machine's name stands in for it. */
function reachable(listenUrl: string): string {
  return listenUrl.replace(/(?<=\/\/)(0\.0\.0\.0|\[::\])(?=:)/, hostname());
}
