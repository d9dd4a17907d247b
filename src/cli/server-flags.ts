// Every flag of etcd 3.4 to 3.7. This table drives the arguments, the ETCD_* variables, the
// configuration file and --help. To make a refused flag work, change `refused` to `flag`, replace
// the reason with its help, and pass its value on in config.ts.
import { all, flag, ignored, refused } from "./flags.ts";
import type { Values } from "./flags.ts";
import {
  boolean,
  duration,
  hostName,
  integer,
  listOf,
  named,
  oneOf,
  origin,
  path,
  text,
  url,
} from "./formats.ts";
import { foreignFlags } from "./foreign-flags.ts";

const urls = listOf(url);
const words = listOf(text);
const NO_AUTO_TLS = "a certificate that nobody can check keeps nobody out; name certificate files";

const member = all(
  { group: "Member" },
  {
    name: flag(text, "default", "This member's name"),
    "data-dir": flag(path, "", "The data folder (default: NAME.etcd)"),
    "config-file": flag(path, "", "A YAML file, used instead of flags and variables"),
    "listen-client-urls": flag(urls, "http://localhost:2379", "Where to serve clients"),
    "advertise-client-urls": flag(urls, "", "Where clients reach this member"),
    "listen-peer-urls": flag(urls, "http://localhost:2380", "Where to serve other members"),
    "heartbeat-interval": flag(integer(1), "100", "Milliseconds between heartbeats"),
    "election-timeout": flag(integer(1, 50_000), "1000", "Milliseconds of silence before a vote"),
  },
);

const bootstrap = all(
  { group: "First start" },
  {
    "initial-advertise-peer-urls": flag(urls, "", "Where other members reach this one"),
    "initial-cluster": flag(listOf(named(url)), "", "Every member (default: this one alone)"),
    "initial-cluster-state": flag(oneOf("new", "existing"), "new", "Found a cluster, or join one"),
    "initial-cluster-token": flag(text, "etcd-cluster", "Tells this cluster from others"),
  },
);

const membership = all(
  { group: "Membership" },
  {
    "force-new-cluster": flag(boolean, "false", "Go on alone, after losing the majority for good"),
    "strict-reconfig-check": flag(boolean, "true", "Refuse changes that would lose the majority"),
    "max-learners": {
      ...flag(integer(0), "1", "The most learners at a time"),
      aliases: ["experimental-max-learners"],
    },
  },
);

const storage = all(
  { group: "Storage" },
  {
    "quota-backend-bytes": flag(
      integer(),
      "0",
      "The largest database (0: 2 GiB, negative: no limit)",
    ),
    "auto-compaction-mode": flag(
      oneOf("periodic", "revision"),
      "periodic",
      "What retention counts",
    ),
    "auto-compaction-retention": flag(text, "0", "Hours, a duration or revisions to keep (0: all)"),
  },
);

const clients = all(
  { group: "Clients" },
  {
    "max-request-bytes": flag(integer(1, 2 ** 30), "1572864", "The largest write"),
    "max-txn-ops": flag(integer(1), "128", "The most operations in a transaction"),
    "watch-progress-notify-interval": {
      ...flag(duration, "10m", "Time between progress notices to idle watchers"),
      aliases: ["experimental-watch-progress-notify-interval"],
    },
    "max-concurrent-streams": flag(
      integer(1, 2 ** 32 - 1),
      "20000",
      "The most calls on one connection",
    ),
    "grpc-keepalive-interval": flag(duration, "2h", "Time between pings to a client (0: none)"),
    "grpc-keepalive-timeout": flag(duration, "20s", "How long a client may take to answer one"),
    "enable-grpc-gateway": flag(boolean, "true", "Serve the API as JSON too"),
  },
);

const tls = all(
  { group: "TLS", guards: true },
  {
    "cert-file": flag(path, "", "The certificate for https client URLs"),
    "key-file": flag(path, "", "Its key"),
    "trusted-ca-file": flag(path, "", "Clients must show a certificate from these CAs"),
    "client-cert-auth": flag(boolean, "false", "A certificate's common name is the user"),
    "client-crl-file": flag(path, "", "Revoked client certificates"),
    "client-cert-allowed-hostname": flag(words, "", "A client's certificate must be for one"),
    "client-cert-file": ignored(
      path,
      "",
      "the gateway runs in the member, so nothing dials the client port",
    ),
    "client-key-file": ignored(
      path,
      "",
      "the gateway runs in the member, so nothing dials the client port",
    ),
    "auto-tls": refused(boolean, "false", NO_AUTO_TLS),
    "peer-cert-file": flag(path, "", "The certificate for https peer URLs"),
    "peer-key-file": flag(path, "", "Its key"),
    "peer-trusted-ca-file": flag(path, "", "Peers must show a certificate from these CAs"),
    "peer-client-cert-auth": flag(boolean, "false", "Allow no peer without a certificate"),
    "peer-crl-file": flag(path, "", "Revoked peer certificates"),
    "peer-cert-allowed-cn": flag(words, "", "A peer's certificate must have one"),
    "peer-cert-allowed-hostname": flag(words, "", "A peer's certificate must be for one"),
    "peer-client-cert-file": flag(path, "", "Another certificate, for dialling peers"),
    "peer-client-key-file": flag(path, "", "Its key"),
    "peer-auto-tls": refused(boolean, "false", NO_AUTO_TLS),
    "peer-skip-client-san-verification": {
      ...flag(boolean, "false", "Let a peer dial from an address that its certificate lacks"),
      aliases: ["experimental-peer-skip-client-san-verification"],
    },
    "self-signed-cert-validity": ignored(integer(1), "1", "quorate makes no certificates"),
    "cipher-suites": flag(words, "", "TLS 1.2 cipher suites, by Go's names"),
    "tls-min-version": flag(oneOf("TLS1.2", "TLS1.3"), "TLS1.2", "The oldest TLS version"),
    "tls-max-version": flag(oneOf("", "TLS1.2", "TLS1.3"), "", "The newest TLS version"),
  },
);

const access = all(
  { group: "Access", guards: true },
  {
    "auth-token": flag(
      text,
      "simple",
      "Or jwt,sign-method=RS256,priv-key=FILE,pub-key=FILE,ttl=5m",
    ),
    "auth-token-ttl": flag(integer(1), "300", "Seconds that an unused simple token lasts"),
    "bcrypt-cost": flag(integer(4, 31), "10", "Each step doubles the work of hashing a password"),
    cors: flag(listOf(origin), "", "Web pages that may call the JSON gateway (*: all)"),
    "host-whitelist": flag(listOf(hostName), "*", "Names that HTTP without TLS may be sent to"),
  },
);

const logLevels = oneOf("debug", "info", "warn", "error", "panic", "fatal");

const monitoring = all(
  { group: "Monitoring" },
  {
    "log-level": flag(logLevels, "info", "The least level to log"),
    "log-outputs": {
      ...flag(words, "stderr", "stderr, stdout or files"),
      aliases: ["log-output"],
    },
    "listen-metrics-urls": flag(urls, "", "Where to serve only /metrics and health"),
    metrics: flag(oneOf("basic", "extensive"), "basic", "Extensive also times each call"),
  },
);

export const serverFlags = {
  ...member,
  ...bootstrap,
  ...membership,
  ...storage,
  ...clients,
  ...tls,
  ...access,
  ...monitoring,
  ...foreignFlags,
};

export type ServerValues = Values<typeof serverFlags>;
