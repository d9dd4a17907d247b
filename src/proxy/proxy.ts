// A stateless front for a quorate or etcd cluster. It merges watches (merger.ts) and passes
// everything else through (forward.ts).
import type { HttpReply, HttpRoute } from "../api/http.ts";
import type { Handlers } from "../api/service.ts";
import { Connection } from "../client/connection.ts";
import type { ClientOptions } from "../client/connection.ts";
import { call } from "../client/kv.ts";
import { serveClients, serveMetrics } from "../transport/client-server.ts";
import type { ClientServerOptions, RunningServer } from "../transport/client-server.ts";
import { metricsRoute } from "../transport/metrics/route.ts";
import { Traffic } from "../transport/metrics/traffic.ts";
import { EtcdError, isEtcdError } from "../wire/errors.ts";
import { methods } from "../wire/schema.ts";
import type { Method } from "../wire/schema.ts";
import { Budget } from "./budget.ts";
import { forward } from "./forward.ts";
import { mergedWatches } from "./watch-service.ts";
import type { WatchSettings } from "./watch-service.ts";

export interface ProxyOptions extends WatchSettings {
  readonly cluster: Pick<ClientOptions, "endpoints" | "tls">;
  readonly listen: Pick<
    ClientServerOptions,
    "urls" | "tls" | "logger" | "maxConcurrentStreams" | "keepalive"
  >;
  readonly metricsUrls: readonly URL[];
  /** For the changes that slow clients have yet to take. */
  readonly watchBufferBytes: number;
}

const HEALTH_TIMEOUT_MS = 3000;

export async function startProxy(options: ProxyOptions): Promise<RunningServer> {
  const { listen, maxRequestBytes, progressIntervalMs } = options;
  const connection = new Connection(options.cluster);
  const budget = new Budget(options.watchBufferBytes);
  const forwarded = Object.values(methods).map((it) => [
    it.name,
    forward(connection, it as Method),
  ]);
  const handlers: Handlers = {
    ...(Object.fromEntries(forwarded) as Handlers),
    Watch: mergedWatches(connection, budget, { maxRequestBytes, progressIntervalMs }),
  };
  const traffic = new Traffic({ timeCalls: false });
  const routes = new Map<string, HttpRoute>([
    ["/health", () => health(connection)],
    ["/proxy/health", () => verdict("")],
    ["/metrics", withWatchMetrics(metricsRoute(traffic), budget)],
  ]);
  const clients = await serveClients({ ...listen, handlers, routes, traffic, maxRequestBytes });
  const metrics = await serveMetrics({ ...listen, routes, urls: options.metricsUrls });
  return {
    urls: clients.urls,
    async close() {
      await Promise.all([clients.close(), metrics.close()]);
      connection.close();
    },
  };
}

/** Healthy means that a linearizable read is answered, be it with a demand to log in. */
async function health(connection: Connection): Promise<HttpReply> {
  try {
    const options = { timeoutMs: HEALTH_TIMEOUT_MS };
    await call(connection, "Range", { key: Buffer.from("health"), countOnly: true }, options);
  } catch (error) {
    if (!(error instanceof EtcdError)) throw error;
    const wasAnswered = isEtcdError(error, "userEmpty") || isEtcdError(error, "permissionDenied");
    if (!wasAnswered) return verdict(`GET ERROR:${error.message}`);
  }
  return verdict("");
}

function verdict(reason: string): HttpReply {
  const body = JSON.stringify({ health: String(reason === ""), reason });
  return { status: reason === "" ? 200 : 503, contentType: "application/json", body };
}

const GAUGES = [
  ["watch_streams", "Clients' open Watch calls.", "streams"],
  ["watchers", "Clients' watchers.", "watchers"],
  ["upstream_watchers", "The proxy's own watchers on the cluster.", "feeds"],
  ["watch_buffer_bytes", "Changes that watchers have yet to take.", "heldBytes"],
] as const;

function withWatchMetrics(route: HttpRoute, budget: Budget): HttpRoute {
  return async (query) => {
    const page = await route(query);
    const lines = GAUGES.map(([suffix, help, field]) => {
      const name = `etcd_grpc_proxy_${suffix}`;
      return `# HELP ${name} ${help}\n# TYPE ${name} gauge\n${name} ${budget[field]}\n`;
    });
    return { ...page, body: lines.join("") + page.body };
  };
}
