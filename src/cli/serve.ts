// Puts a member together with the real clock, disk and network, and opens its ports.
import { join } from "node:path";
import { createHandlers } from "../api/handlers.ts";
import { healthRoutes } from "../api/health.ts";
import { memberMetrics, SyncDurations } from "../api/metrics.ts";
import { levelHome } from "../backend/level.ts";
import { MiB } from "../base/bytes.ts";
import { systemClock } from "../base/clock.ts";
import { diskFolder } from "../base/folder.ts";
import type { Logger } from "../base/logger.ts";
import { asFounder, asNewcomer } from "../member/birth.ts";
import type { Environment } from "../member/environment.ts";
import { Member } from "../member/member.ts";
import type { Birth } from "../member/storage.ts";
import { formatId } from "../membership/roster.ts";
import { serveClients, serveMetrics } from "../transport/client-server.ts";
import { metricsRoute } from "../transport/metrics/route.ts";
import { Traffic } from "../transport/metrics/traffic.ts";
import { openPeerNetwork } from "../transport/peer-network.ts";
import { readAuthToken } from "./auth-token.ts";
import type { ServerConfig } from "./config.ts";
import { blameAccess, claimDataFolder } from "./data-folder.ts";
import type { Service } from "./lifetime.ts";
import { checkBootstrap } from "./place.ts";

/** Far above any frame or page that a member with a sane request limit sends. */
const FRAME_ROOM_BYTES = 64 * MiB;

export async function serve(config: ServerConfig, logger: Logger): Promise<Service> {
  const { name, dataDir, maxRequestBytes } = config;
  const { bcryptCost, simpleTokenTtlMs } = config;
  const auth = { bcryptCost, simpleTokenTtlMs, jwt: await readAuthToken(config.authToken) };
  const folder = await claimDataFolder(dataDir);
  const traffic = new Traffic({ timeCalls: config.extensiveMetrics });
  const syncs = new SyncDurations();
  const network = await openPeerNetwork({
    listenUrls: config.listenPeerUrls,
    maxFrameBytes: FRAME_ROOM_BYTES + maxRequestBytes,
    tls: config.peerTls,
    name,
    traffic,
    logger,
  });
  const environment: Environment = {
    clock: systemClock,
    random: Math.random,
    logger,
    network,
    walFolder: diskFolder(join(dataDir, "wal")),
    stateHome: levelHome(dataDir),
    onSync: (of, durationMs) => syncs[of].observe(durationMs),
  };
  const options = { ...config, clientUrls: config.advertiseClientUrls };
  const member = await Member.start(environment, options, {
    firstBoot: () => firstBoot(config, environment),
    forceNewCluster: config.forceNewCluster,
  }).catch((error: unknown) => blameAccess(dataDir, error));
  if (config.forceNewCluster) {
    logger.warn(
      {},
      "--force-new-cluster drops all other members at every start; now remove the flag",
    );
  }
  warnOfUnusedTls(config, logger);
  const metricsPage = metricsRoute(traffic, () => memberMetrics(member, syncs));
  const routes = new Map(healthRoutes(member)).set("/metrics", metricsPage);
  const ports = { routes, tls: config.clientTls, logger };
  const clients = await serveClients({
    ...ports,
    urls: config.listenClientUrls,
    handlers: createHandlers({ ...config, ...environment, member, auth }),
    maxRequestBytes,
    maxConcurrentStreams: config.maxConcurrentStreams,
    keepalive: config.clientKeepalive,
    gateway: config.gateway,
    webAccess: config.webAccess,
    isAuthEnabled: () => member.replica.applier.state?.auth.isEnabled === true,
    traffic,
  });
  const metrics = await serveMetrics({ ...ports, urls: config.listenMetricsUrls });
  logger.info(
    { name, id: formatId(member.id), urls: config.advertiseClientUrls },
    "serving clients",
  );
  return {
    stopped: member.stopped.catch((error: unknown) => blameAccess(dataDir, error)),
    async stop() {
      await member.handOver();
      await Promise.all([clients.close(), metrics.close()]);
      await member.stop();
      await network.close();
      await folder.release();
    },
  };
}

/** Certificates alone turn nothing on, which is easy to miss. */
function warnOfUnusedTls(config: ServerConfig, logger: Logger): void {
  const sides = [
    ["client", config.clientTls, [...config.listenClientUrls, ...config.listenMetricsUrls]],
    ["peer", config.peerTls, config.listenPeerUrls],
  ] as const;
  for (const [side, { certFile, trustedCaFile, clientCertAuth }, urls] of sides) {
    if (certFile === undefined && trustedCaFile === undefined && clientCertAuth !== true) continue;
    if (urls.some(({ protocol }) => protocol === "https:")) continue;
    logger.warn({}, `${side}s are served without TLS; use https:// in --listen-${side}-urls`);
  }
}

async function firstBoot(config: ServerConfig, environment: Environment): Promise<Birth> {
  checkBootstrap(config, config.initialClusterState);
  const { name, initialCluster, initialClusterToken } = config;
  return config.initialClusterState === "new"
    ? asFounder(name, initialCluster, initialClusterToken)
    : asNewcomer(name, initialCluster, environment);
}
