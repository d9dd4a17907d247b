import { serverConfig } from "./config.ts";
import { startTuned } from "./engine.ts";
import { runUntilSignal } from "./lifetime.ts";
import { openLogger } from "./logging.ts";
import { gatherSettings } from "./server-settings.ts";

export async function runMember(args: readonly string[]): Promise<never> {
  const { settings, notices } = await gatherSettings(args, process.env);
  const config = serverConfig(settings);
  const logger = openLogger(config.logLevel, config.logOutputs);
  for (const { level, setting, message } of notices) logger[level]({ setting }, message);
  return runUntilSignal(async () => {
    const { serve } = await import("./serve.ts");
    return startTuned(() => serve(config, logger));
  }, logger);
}
