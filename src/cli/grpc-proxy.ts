// `quorate grpc-proxy start`, with the flags of etcd's command of that name.
import { X509Certificate } from "node:crypto";
import { readFileSync } from "node:fs";
import type { ConnectionOptions } from "node:tls";
import type { Logger } from "../base/logger.ts";
import { OperatorError } from "../base/operator-error.ts";
import { startProxy } from "../proxy/proxy.ts";
import type { ProxyOptions } from "../proxy/proxy.ts";
import { keepaliveOf, progressIntervalOf } from "./client-timers.ts";
import { defineCommand } from "./command.ts";
import type { Command } from "./command.ts";
import { diallingTls, endpointsOf } from "./dialling.ts";
import { startTuned } from "./engine.ts";
import { all, flag, ignored, refused } from "./flags.ts";
import type { Values } from "./flags.ts";
import { boolean, duration, integer, listOf, oneOf, path, text, url } from "./formats.ts";
import type { Format } from "./formats.ts";
import { runUntilSignal } from "./lifetime.ts";
import { openLogger } from "./logging.ts";

const address: Format<string> = {
  name: "host:port",
  expected: "of the form host:port",
  parse: (value) => url.parse(`http://${value.replace(/^:/, "0.0.0.0:")}`)?.slice("http://".length),
};

const LACKING = "quorate's proxy lacks the feature";
const NO_SRV = "name the members in --endpoints";

const general = {
  endpoints: flag(text, "127.0.0.1:2379", "The cluster's members, with commas between them"),
  "listen-addr": flag(address, "127.0.0.1:23790", "Where to serve clients"),
  "metrics-addr": flag(listOf(url), "", "A URL at which to serve only /metrics and /health"),
  "max-send-bytes": flag(integer(1, 2 ** 30), "1572864", "The cluster's --max-request-bytes"),
  "max-concurrent-streams": flag(
    integer(1, 2 ** 32 - 1),
    "20000",
    "The most calls on one connection",
  ),
  "watch-buffer-bytes": flag(integer(0), "67108864", "Memory for events that slow clients await"),
  "watch-progress-notify-interval": flag(duration, "10m", "The longest time between notices"),
  "grpc-keepalive-interval": flag(duration, "2h", "Time between pings to a client (0: none)"),
  "grpc-keepalive-timeout": flag(duration, "20s", "How long a client may take to answer one"),
  debug: flag(boolean, "false", "Log more"),
};

const tls = all(
  { group: "TLS", guards: true },
  {
    cacert: flag(path, "", "The CAs of the members' certificates"),
    cert: flag(path, "", "The certificate to show to members. It must have no common name"),
    key: flag(path, "", "Its key"),
    "insecure-skip-tls-verify": flag(boolean, "false", "Accept any certificate from a member"),
    "cert-file": flag(path, "", "The certificate to show to clients"),
    "key-file": flag(path, "", "Its key"),
    "trusted-ca-file": flag(path, "", "Clients must show a certificate from these CAs"),
    "client-crl-file": flag(path, "", "Revoked client certificates"),
    "listen-cipher-suites": flag(listOf(text), "", "TLS 1.2 cipher suites, by Go's names"),
    "tls-min-version": flag(oneOf("TLS1.2", "TLS1.3"), "TLS1.2", "The oldest TLS version"),
    "tls-max-version": flag(oneOf("", "TLS1.2", "TLS1.3"), "", "The newest TLS version"),
    "auto-tls": refused(boolean, "false", "name certificate files"),
  },
);

const foreign = {
  "data-dir": ignored(path, "", "the proxy stores nothing"),
  "advertise-client-url": ignored(text, "", "the proxy does not register itself"),
  "max-recv-bytes": ignored(integer(), "0", "responses of any size are passed on"),
  "enable-pprof": ignored(boolean, "false", "use Node's own profiler"),
  "experimental-enable-grpc-logging": ignored(boolean, "false", "calls are counted in /metrics"),
  "grpc-keepalive-min-time": ignored(duration, "5s", "clients may ping as often as they like"),
  "dial-keepalive-time": ignored(duration, "0", "silent members are always noticed"),
  "dial-keepalive-timeout": ignored(duration, "20s", "silent members are always noticed"),
  "permit-without-stream": ignored(boolean, "false", "silent members are always noticed"),
  "self-signed-cert-validity": ignored(integer(1), "1", "quorate makes no certificates"),
  "endpoints-auto-sync-interval": refused(duration, "0", NO_SRV),
  "discovery-srv": refused(text, "", NO_SRV),
  "discovery-srv-name": refused(text, "", NO_SRV),
  "insecure-discovery": refused(boolean, "false", NO_SRV),
  namespace: refused(text, "", LACKING),
  "resolver-prefix": refused(text, "", LACKING),
  "resolver-ttl": refused(integer(), "0", LACKING),
  "experimental-leasing-prefix": refused(text, "", LACKING),
  "experimental-serializable-ordering": refused(boolean, "false", LACKING),
};

const flags = { ...general, ...tls, ...foreign };
type ProxyValues = Values<typeof flags>;

export const command: Command = defineCommand({
  flags,
  async run(values) {
    const logger = openLogger(values.debug ? "debug" : "info");
    const options = proxyOptions(values, logger);
    await runUntilSignal(async () => {
      const proxy = await startTuned(() => startProxy(options));
      logger.info({ url: proxy.urls[0]?.origin, endpoints: values.endpoints }, "serving clients");
      return { stop: () => proxy.close(), stopped: new Promise(() => {}) };
    }, logger);
  },
});

function proxyOptions(values: ProxyValues, logger: Logger): ProxyOptions {
  const towardsCluster = clusterTls(values, logger);
  const endpoints = endpointsOf(values.endpoints, towardsCluster !== undefined);
  const files = {
    certFile: values["cert-file"] || undefined,
    keyFile: values["key-file"] || undefined,
    trustedCaFile: values["trusted-ca-file"] || undefined,
    crlFile: values["client-crl-file"] || undefined,
  };
  const scheme = Object.values(files).some((file) => file !== undefined) ? "https" : "http";
  return {
    cluster: { endpoints, tls: towardsCluster },
    listen: {
      urls: [new URL(`${scheme}://${values["listen-addr"]}`)],
      tls: {
        ...files,
        cipherSuites: values["listen-cipher-suites"],
        minVersion: values["tls-min-version"],
        maxVersion: values["tls-max-version"] || undefined,
      },
      maxConcurrentStreams: values["max-concurrent-streams"],
      keepalive: keepaliveOf(values),
      logger,
    },
    metricsUrls: values["metrics-addr"].map((each) => new URL(each)),
    maxRequestBytes: values["max-send-bytes"],
    watchBufferBytes: values["watch-buffer-bytes"],
    progressIntervalMs: progressIntervalOf(values),
  };
}

function clusterTls(values: ProxyValues, logger: Logger): ConnectionOptions | undefined {
  const { cert } = values;
  const options = diallingTls(values, logger);
  // A member takes the common name for the user of any call that has no token.
  if (cert && new X509Certificate(readFileSync(cert)).toLegacyObject().subject?.CN) {
    throw new OperatorError(
      `--cert: ${cert} has a common name, which every client would act as; use one without`,
    );
  }
  return options;
}
