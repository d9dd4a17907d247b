// Every flag of etcd 3.4 to 3.7. This table drives the arguments, the ETCD_* variables, the
// configuration file and --help. To make a refused flag work, change `refused` to `flag`, replace
// the reason with its help, and pass its value on in config.ts.
import { all, flag, refused } from "./flags.ts";
import { boolean, duration, integer, listOf, named, oneOf, path, text, url } from "./formats.ts";
import { foreignFlags } from "./foreign-flags.ts";

const urls = listOf(url);
const words = listOf(text);
const NOT_YET = "this version of quorate lacks the feature";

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
    "force-new-cluster": refused(boolean, "false", NOT_YET),
    "strict-reconfig-check": refused(boolean, "true", NOT_YET),
    "max-learners": {
      ...refused(integer(0), "1", NOT_YET),
      aliases: ["experimental-max-learners"],
    },
  },
);

const storage = all(
  { group: "Storage" },
  {
    "quota-backend-bytes": refused(integer(), "0", NOT_YET),
    "auto-compaction-mode": refused(oneOf("periodic", "revision"), "periodic", NOT_YET),
    "auto-compaction-retention": refused(text, "0", NOT_YET),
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
    "max-concurrent-streams": refused(integer(1, 2 ** 32 - 1), "4294967295", NOT_YET),
    "grpc-keepalive-interval": refused(duration, "2h", NOT_YET),
    "grpc-keepalive-timeout": refused(duration, "20s", NOT_YET),
    "enable-grpc-gateway": refused(boolean, "true", NOT_YET),
  },
);

const tls = all(
  { group: "TLS", guards: true },
  {
    "cert-file": refused(path, "", NOT_YET),
    "key-file": refused(path, "", NOT_YET),
    "trusted-ca-file": refused(path, "", NOT_YET),
    "client-cert-auth": refused(boolean, "false", NOT_YET),
    "client-crl-file": refused(path, "", NOT_YET),
    "client-cert-allowed-hostname": refused(words, "", NOT_YET),
    "client-cert-file": refused(path, "", NOT_YET),
    "client-key-file": refused(path, "", NOT_YET),
    "auto-tls": refused(boolean, "false", NOT_YET),
    "peer-cert-file": refused(path, "", NOT_YET),
    "peer-key-file": refused(path, "", NOT_YET),
    "peer-trusted-ca-file": refused(path, "", NOT_YET),
    "peer-client-cert-auth": refused(boolean, "false", NOT_YET),
    "peer-crl-file": refused(path, "", NOT_YET),
    "peer-cert-allowed-cn": refused(words, "", NOT_YET),
    "peer-cert-allowed-hostname": refused(words, "", NOT_YET),
    "peer-client-cert-file": refused(path, "", NOT_YET),
    "peer-client-key-file": refused(path, "", NOT_YET),
    "peer-auto-tls": refused(boolean, "false", NOT_YET),
    "peer-skip-client-san-verification": {
      ...refused(boolean, "false", NOT_YET),
      aliases: ["experimental-peer-skip-client-san-verification"],
    },
    "self-signed-cert-validity": refused(integer(1), "1", NOT_YET),
    "cipher-suites": refused(words, "", NOT_YET),
    "tls-min-version": refused(oneOf("TLS1.2", "TLS1.3"), "TLS1.2", NOT_YET),
    "tls-max-version": refused(oneOf("", "TLS1.2", "TLS1.3"), "", NOT_YET),
  },
);

const access = all(
  { group: "Access", guards: true },
  {
    "auth-token": refused(text, "simple", NOT_YET),
    "auth-token-ttl": refused(integer(1), "300", NOT_YET),
    "bcrypt-cost": refused(integer(4, 31), "10", NOT_YET),
    cors: refused(words, "*", NOT_YET),
    "host-whitelist": refused(words, "*", NOT_YET),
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
    "listen-metrics-urls": refused(urls, "", NOT_YET),
    metrics: refused(oneOf("basic", "extensive"), "basic", NOT_YET),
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
