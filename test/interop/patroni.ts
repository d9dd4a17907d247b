import { execFileSync } from "node:child_process";
import { chownSync, existsSync, readdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { onTestFinished } from "vitest";
import { LOOPBACK, reservePort } from "../../cluster/ports.ts";
import { tempFolder } from "../support/cluster.ts";
import { Daemon } from "../support/daemon.ts";
import { requireProgram, run } from "../support/programs.ts";

const INSTALL = "sudo apt-get install patroni postgresql python3-etcd";
const POSTGRES_VERSIONS = "/usr/lib/postgresql";
export const LEADER_KEY = "/service/test/leader";
export const STATUS_KEY = "/service/test/status";
export const TTL_SECONDS = 20;

/** PostgreSQL refuses to run as root. */
function owner() {
  if (process.getuid!() !== 0) return undefined;
  const id = (flag: string) => Number(execFileSync("id", [flag, "postgres"]));
  return { uid: id("-u"), gid: id("-g") };
}

/**
 * A Patroni node and its PostgreSQL, for the current test. `storeSettings` go in its `etcd3`
 * section, as for TLS or a password; the user `postgres` must be able to read files named there.
 */
export async function startPatroni(name: string, endpoints: string[], storeSettings: object = {}) {
  requireProgram("patroni", INSTALL);
  requireProgram("pg_ctlcluster", INSTALL);
  const binFolder = join(POSTGRES_VERSIONS, readdirSync(POSTGRES_VERSIONS).sort().at(-1)!, "bin");
  const folder = tempFolder();
  const dataFolder = join(folder, "data");
  const [apiPort, sqlPort] = [await reservePort(), await reservePort()];
  const at = (port: number) => ({
    listen: `${LOOPBACK}:${port}`,
    connect_address: `${LOOPBACK}:${port}`,
  });
  const settings = {
    scope: "test",
    name,
    restapi: at(apiPort),
    etcd3: { hosts: endpoints.map((url) => new URL(url).host), ...storeSettings },
    bootstrap: {
      dcs: { ttl: TTL_SECONDS, loop_wait: 1, retry_timeout: 9 },
      initdb: ["no-sync", { auth: "trust" }, { locale: "C" }],
    },
    postgresql: {
      ...at(sqlPort),
      bin_dir: binFolder,
      data_dir: dataFolder,
      pgpass: join(folder, "pgpass"),
      authentication: { superuser: { username: "postgres" }, replication: { username: "copier" } },
      parameters: { unix_socket_directories: folder, fsync: "off" },
      basebackup: { checkpoint: "fast" },
    },
    watchdog: { mode: "off" },
  };
  writeFileSync(join(folder, "patroni.yml"), JSON.stringify(settings));
  const user = owner();
  if (user !== undefined) chownSync(folder, user.uid, user.gid);
  const env = { PATH: process.env.PATH, HOME: folder };
  const patroni = new Daemon(["patroni", "patroni.yml"], { ...user, env, cwd: folder });

  /** As when its machine fails: Patroni gets no chance to give up the leader key. */
  const kill = async () => {
    await patroni.stop("SIGKILL");
    if (!existsSync(join(dataFolder, "postmaster.pid"))) return;
    const stop = ["stop", "--mode=immediate", `--pgdata=${dataFolder}`];
    execFileSync(join(binFolder, "pg_ctl"), stop, { ...user, cwd: folder });
  };
  onTestFinished(kill);

  const sql = async (statement: string) => {
    const server = [`--host=${LOOPBACK}`, `--port=${sqlPort}`, "--username=postgres"];
    const psql = [join(binFolder, "psql"), ...server, "--no-psqlrc", "--no-align", "--tuples-only"];
    const { code, stdout, stderr } = await run([...psql, `--command=${statement}`]);
    if (code !== 0) throw new Error(`${name} refused "${statement}": ${stderr}`);
    return stdout.trim();
  };
  const role = async () =>
    (await sql("select pg_is_in_recovery()")) === "t" ? "replica" : "primary";
  return { name, sql, role, kill };
}
