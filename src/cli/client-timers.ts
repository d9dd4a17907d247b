// The timers of a client port, which a member and the proxy set with the same flags.
import type { Keepalive } from "../transport/sockets.ts";
import type { ServerValues } from "./server-flags.ts";

const LEAST_PROGRESS_INTERVAL_MS = 100;
const DEFAULT_PROGRESS_INTERVAL_MS = 600_000;
/** Twelve days. Node runs a timer of twice that at once, so "never" would mean "all the time". */
const LONGEST_MS = 2 ** 30;

export function progressIntervalOf(
  values: Pick<ServerValues, "watch-progress-notify-interval">,
): number {
  const intervalMs = values["watch-progress-notify-interval"] || DEFAULT_PROGRESS_INTERVAL_MS;
  return Math.min(Math.max(intervalMs, LEAST_PROGRESS_INTERVAL_MS), LONGEST_MS);
}

export function keepaliveOf(
  values: Pick<ServerValues, "grpc-keepalive-interval" | "grpc-keepalive-timeout">,
): Keepalive | undefined {
  const intervalMs = Math.min(values["grpc-keepalive-interval"], LONGEST_MS);
  const timeoutMs = Math.min(values["grpc-keepalive-timeout"], LONGEST_MS);
  return intervalMs > 0 && timeoutMs > 0 ? { intervalMs, timeoutMs } : undefined;
}
