import { destination, multistream, pino, stdTimeFunctions } from "pino";
import type { DestinationStream, Level } from "pino";
import type { Logger } from "../base/logger.ts";
import { messageOf } from "../base/message-of.ts";
import { OperatorError } from "../base/operator-error.ts";

const DESCRIPTORS = new Map([
  ["stdout", 1],
  ["stderr", 2],
  ["default", 2],
  // systemd sends a service's stderr to the journal.
  ["systemd/journal", 2],
]);

/** JSON lines with etcd's `level`, `ts` and `msg`. Writes are synchronous, so a crash loses none. */
export function openLogger(level: Level = "info", outputs: readonly string[] = []): Logger {
  const streams = (outputs.length > 0 ? outputs : ["stderr"]).map(openOutput);
  return pino(
    {
      level,
      base: null,
      timestamp: () => stdTimeFunctions.isoTime().replace("time", "ts"),
      formatters: { level: (label) => ({ level: label }) },
    },
    multistream(streams.map((stream) => ({ level, stream }))),
  );
}

function openOutput(output: string): DestinationStream {
  try {
    return destination({ dest: DESCRIPTORS.get(output) ?? output, sync: true });
  } catch (error) {
    throw new OperatorError(`--log-outputs: ${messageOf(error)}`);
  }
}
