import { hostname } from "node:os";
import { OperatorError } from "../base/operator-error.ts";
import type { CompactionPolicy } from "../member/compactor.ts";
import { DEFAULT_SIZES } from "../member/environment.ts";
import type { Sizes } from "../member/environment.ts";
import type { Keepalive } from "../transport/sockets.ts";
import type { TlsOptions } from "../transport/tls/options.ts";
import type { WebAccess } from "../transport/web-pages.ts";
import { quote, resolve } from "./flags.ts";
import type { Settings } from "./flags.ts";
import { duration, integer } from "./formats.ts";
import { serverFlags } from "./server-flags.ts";
import type { ServerValues } from "./server-flags.ts";
import { clientTls, peerTls } from "./tls-config.ts";

interface InitialMember {
  readonly name: string;
  readonly peerUrls: string[];
}

export interface ServerConfig {
  readonly name: string;
  readonly dataDir: string;
  /** Beware that `URL.port` is empty for its scheme's default port. */
  readonly listenClientUrls: URL[];
  readonly advertiseClientUrls: string[];
  readonly listenPeerUrls: URL[];
  readonly advertisePeerUrls: string[];
  readonly listenMetricsUrls: URL[];
  readonly initialCluster: InitialMember[];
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

const LEAST_PROGRESS_INTERVAL_MS = 100;
const DEFAULT_PROGRESS_INTERVAL_MS = 600_000;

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
    watchProgressIntervalMs: Math.max(
      LEAST_PROGRESS_INTERVAL_MS,
      values["watch-progress-notify-interval"] || DEFAULT_PROGRESS_INTERVAL_MS,
    ),
    maxConcurrentStreams: values["max-concurrent-streams"],
    clientKeepalive: clientKeepalive(values),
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

type Place = Pick<ServerConfig, "name" | "dataDir" | "advertisePeerUrls" | "initialCluster">;
type PlaceFlag = "name" | "data-dir" | "initial-advertise-peer-urls" | "initial-cluster";

/** Who a member is and where it lives. A restore must fill in the blanks just as a start does. */
export function placeOf(values: Pick<ServerValues, PlaceFlag>, defaultPeerUrls: string[]): Place {
  const name = values.name || "default";
  const listed = groupByName(values["initial-cluster"]);
  const advertisePeerUrls = firstGiven(
    values["initial-advertise-peer-urls"],
    listed.find((member) => member.name === name)?.peerUrls ?? [],
    defaultPeerUrls,
  );
  return {
    name,
    dataDir: values["data-dir"] || `${name}.etcd`,
    advertisePeerUrls,
    initialCluster: listed.length > 0 ? listed : [{ name, peerUrls: advertisePeerUrls }],
  };
}

/** Checks the `--initial-*` flags, which count only while the data folder is new. */
export function checkBootstrap(config: Place & Pick<ServerConfig, "initialClusterState">): void {
  const { name, advertisePeerUrls, initialCluster, initialClusterState } = config;
  const self = initialCluster.find((member) => member.name === name);
  if (self === undefined) {
    const names = initialCluster.map((member) => quote(member.name)).join(", ");
    throw new OperatorError(
      `--initial-cluster has no member named ${quote(name)}; add it, or set --name to one of ${names}`,
    );
  }
  if (canonical(self.peerUrls) !== canonical(advertisePeerUrls)) {
    throw new OperatorError(
      `--initial-cluster gives ${quote(name)} the URLs ${self.peerUrls.join()}, but ` +
        `--initial-advertise-peer-urls is ${advertisePeerUrls.join()}; make them the same`,
    );
  }
  const urls = initialCluster.flatMap((member) => member.peerUrls);
  const repeated = urls.find((url, position) => urls.indexOf(url) !== position);
  if (repeated !== undefined) {
    throw new OperatorError(`--initial-cluster lists ${repeated} twice; give each member its own`);
  }
  if (initialClusterState === "existing" && initialCluster.length === 1) {
    throw new OperatorError(
      "--initial-cluster-state is existing, but --initial-cluster names no other member; list them all",
    );
  }
}

/** A name may repeat in `--initial-cluster`, once for each URL of its member. */
function groupByName(pairs: readonly [name: string, url: string][]): InitialMember[] {
  return [...new Set(pairs.map(([name]) => name))].map((name) => ({
    name,
    peerUrls: pairs.flatMap(([owner, url]) => (owner === name ? [url] : [])).sort(),
  }));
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

function clientKeepalive(values: ServerValues): Keepalive | undefined {
  const { "grpc-keepalive-interval": intervalMs, "grpc-keepalive-timeout": timeoutMs } = values;
  return intervalMs > 0 && timeoutMs > 0 ? { intervalMs, timeoutMs } : undefined;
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

function firstGiven(...choices: string[][]): string[] {
  return (choices.find((urls) => urls.length > 0) ?? []).toSorted();
}

/** Nobody can connect to "every address", so the machine's name stands in for it. */
function reachable(listenUrl: string): string {
  return listenUrl.replace(/(?<=\/\/)(0\.0\.0\.0|\[::\])(?=:)/, hostname());
}

function canonical(urls: readonly string[]): string {
  const spelled = urls.map((url) => url.toLowerCase().replace("//localhost:", "//127.0.0.1:"));
  return spelled.sort().join();
}
