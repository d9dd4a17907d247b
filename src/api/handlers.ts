import type { MethodName } from "../wire/schema.ts";
import { Admission } from "./admission.ts";
import { clusterHandlers } from "./cluster.ts";
import { concurrencyHandlers } from "./concurrency/handlers.ts";
import type { ApiContext } from "./context.ts";
import { kvHandlers } from "./kv.ts";
import { leaseHandlers } from "./lease.ts";
import { maintenanceHandlers } from "./maintenance.ts";
import type { Handlers } from "./service.ts";
import { watchHandler } from "./watch.ts";

/** All of etcd's services, on one member. */
export function createHandlers(context: ApiContext): Handlers {
  const { watchable, headers } = context.member;
  const progressIntervalMs = context.watchProgressIntervalMs;
  const basics: Handlers = { ...kvHandlers(context), ...leaseHandlers(context) };
  const handlers: Handlers = {
    ...basics,
    Watch: watchHandler({ ...context, watchable, headers, progressIntervalMs }),
    ...concurrencyHandlers(context, basics),
    ...clusterHandlers(context),
    ...maintenanceHandlers(context),
  };
  const admission = new Admission(context);
  return Object.fromEntries(
    Object.entries(handlers).map(([name, handler]) => [
      name,
      admission.guard(name as MethodName, handler),
    ]),
  );
}
