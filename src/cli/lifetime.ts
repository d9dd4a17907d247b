// How the process ends: on a signal, on an operator's mistake, or on a bug.
import { writeSync } from "node:fs";
import { inspect } from "node:util";
import type { Logger } from "../base/logger.ts";
import { OperatorError } from "../base/operator-error.ts";

/** Something that runs until it is told to stop. */
export interface Service {
  stop(): Promise<void>;
  /** Rejects when the service has to stop by itself. */
  readonly stopped: Promise<void>;
}

let crashLogger: Logger | undefined;

/** Exits at once, with no clean-up: after a bug, the state in memory must not reach the disk. */
export function exitWith(error: unknown): never {
  if (error instanceof OperatorError) {
    writeSync(2, `quorate: ${error.message}\n`);
    process.exit(1);
  }
  if (crashLogger === undefined) writeSync(2, `${inspect(error)}\n`);
  else crashLogger.error({ err: error }, "stopping after an internal error");
  process.exit(2);
}

/** Runs a service until SIGTERM or SIGINT, then exits. */
export async function runUntilSignal(
  start: () => Promise<Service>,
  logger?: Logger,
): Promise<never> {
  crashLogger = logger;
  // The listeners stay: under npm, one Ctrl-C arrives twice.
  const signalled = new Promise((wake) => process.on("SIGTERM", wake).on("SIGINT", wake));
  // A start can wait for peers for ever. Nothing is served yet, so there is nothing to hand over.
  const service = await Promise.race([start(), signalled.then(abandonStart)]);
  await Promise.race([service.stopped, signalled.then(() => service.stop())]);
  process.exit(0);
}

const START_GRACE_MS = 2000;

function abandonStart(): Promise<Service> {
  const nothing = { stop: async () => {}, stopped: Promise.resolve() };
  return new Promise((wake) => setTimeout(wake, START_GRACE_MS, nothing));
}
