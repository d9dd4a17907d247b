import type { HttpRoute } from "../../api/http.ts";
import type { MemberMetrics } from "../../api/metrics.ts";
import type { Traffic } from "./traffic.ts";

/** Answers /metrics. prom-client loads at the first scrape, so that it never delays a start. */
export function metricsRoute(traffic: Traffic, member?: () => MemberMetrics): HttpRoute {
  return async () => {
    const { scrape } = await import("./scrape.ts");
    return scrape(traffic, member?.());
  };
}
