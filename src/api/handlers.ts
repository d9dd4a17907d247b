import type { MethodName } from "../wire/schema.ts";
import { Admission } from "./admission.ts";
import { Gate } from "./auth/gate.ts";
import { authHandlers } from "./auth/handlers.ts";
import { Judge } from "./auth/judge.ts";
import { jwtTokens, simpleTokens } from "./auth/tokens.ts";
import { clusterHandlers } from "./cluster.ts";
import { concurrencyHandlers } from "./concurrency/handlers.ts";
import { DEFAULT_AUTH } from "./context.ts";
import type { ApiContext } from "./context.ts";
import { kvHandlers } from "./kv.ts";
import { leaseHandlers } from "./lease.ts";
import { maintenanceHandlers } from "./maintenance.ts";
import type { Handlers } from "./service.ts";
import { snapshotHandler } from "./snapshot.ts";
import { watchHandler } from "./watch.ts";

/** All of etcd's services, on one member. */
export function createHandlers(context: ApiContext): Handlers {
  const { member, auth = DEFAULT_AUTH } = context;
  const { watchable, headers, replica } = member;
  const tokens = auth.jwt
    ? jwtTokens(member, auth.jwt)
    : simpleTokens(member, auth.simpleTokenTtlMs);
  const progressIntervalMs = context.watchProgressIntervalMs;
  const basics: Handlers = { ...kvHandlers(context), ...leaseHandlers(context) };
  const handlers: Handlers = {
    ...basics,
    Watch: watchHandler({
      ...context,
      watchable,
      headers,
      progressIntervalMs,
      access: replica.applier,
    }),
    ...concurrencyHandlers(context, basics),
    ...clusterHandlers(context),
    ...maintenanceHandlers(context),
    Snapshot: snapshotHandler(context),
    ...authHandlers(context, tokens, auth.bcryptCost),
  };
  const admission = new Admission(context);
  const gate = new Gate(member, new Judge(member, tokens));
  return Object.fromEntries(
    Object.entries(handlers).map(([name, handler]) => [
      name,
      admission.guard(name as MethodName, gate.guard(name as MethodName, handler)),
    ]),
  );
}
