// The pages that probes and load balancers read, with etcd's paths and wording.
import type { Consistency, Member } from "../member/member.ts";
import { EtcdError, etcdError } from "../wire/errors.ts";
import { AlarmType } from "../wire/messages.ts";
import { CLUSTER_VERSION, ETCD_VERSION } from "./context.ts";
import { plainText } from "./http.ts";
import type { HttpReply, HttpRoute, HttpRoutes } from "./http.ts";

/** Gives the reason for a failure, or nothing. */
type Check = () => Promise<string | undefined> | string | undefined;

export function healthRoutes(member: Member): HttpRoutes {
  const readLocally: Check = () => tryRead(member, "serializable");
  // Killing a member in the middle of a snapshot or a repair would only start that over.
  const live = { serializable_read: () => member.replica.applier.state && readLocally() };
  const ready = {
    data_corruption: () =>
      raised(member).includes("CORRUPT") ? "alarm activated: CORRUPT" : undefined,
    serializable_read: readLocally,
    linearizable_read: () => noLeader(member) ?? tryRead(member, "linearizable"),
    non_learner: () => (member.isLearner ? "not supported for learner" : undefined),
  };
  const version = {
    etcdserver: ETCD_VERSION,
    etcdcluster: CLUSTER_VERSION,
    storage: CLUSTER_VERSION,
  };
  return new Map([
    ["/version", () => json(200, version)],
    ["/health", (query) => health(member, query)],
    ...probes("/livez", live),
    ...probes("/readyz", ready),
  ]);
}

async function health(member: Member, query: URLSearchParams): Promise<HttpReply> {
  const unhealthy = (reason: string): HttpReply => json(503, { health: "false", reason });
  const alarm = raised(member).find((name) => !query.getAll("exclude").includes(name));
  if (alarm !== undefined) return unhealthy(`ALARM ${alarm}`);
  const isLocal = query.get("serializable") === "true";
  if (!isLocal && noLeader(member) !== undefined) return unhealthy("RAFT NO LEADER");
  const failure = await tryRead(member, isLocal ? "serializable" : "linearizable");
  if (failure !== undefined) return unhealthy(`RANGE ERROR:${failure}`);
  return json(200, { health: "true", reason: "" });
}

/** One page for all the checks, and one for each. */
function probes(path: string, checks: Record<string, Check>): [string, HttpRoute][] {
  const all = Object.entries(checks);
  return [
    [path, (query) => runChecks(all, query)],
    ...all.map((check): [string, HttpRoute] => [
      `${path}/${check[0]}`,
      (query) => runChecks([check], query),
    ]),
  ];
}

async function runChecks(checks: [string, Check][], query: URLSearchParams): Promise<HttpReply> {
  const chosen = checks.filter(([name]) => !query.getAll("exclude").includes(name));
  const lines = await Promise.all(
    chosen.map(async ([name, check]) => {
      const failure = await check();
      return failure === undefined ? `[+]${name} ok` : `[-]${name} failed: ${failure}`;
    }),
  );
  if (lines.some((line) => line.startsWith("[-]"))) return plainText(503, ...lines);
  return plainText(200, ...(query.has("verbose") ? lines : []), "ok");
}

function raised(member: Member): string[] {
  const alarms = member.replica.applier.state?.alarms.list() ?? [];
  return alarms.map(({ alarm }) => AlarmType[alarm] ?? "UNKNOWN");
}

function noLeader(member: Member): string | undefined {
  return member.replica.raft.leader === undefined ? etcdError("noLeader").message : undefined;
}

async function tryRead(member: Member, consistency: Consistency): Promise<string | undefined> {
  try {
    return await member.look(consistency, () => undefined);
  } catch (error) {
    if (error instanceof EtcdError) return error.message;
    throw error;
  }
}

function json(status: number, body: object): HttpReply {
  return { status, contentType: "application/json", body: JSON.stringify(body) };
}
