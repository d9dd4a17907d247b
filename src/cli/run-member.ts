import { serverConfig } from "./config.ts";
import { tuneEngine } from "./engine.ts";
import { runUntilSignal } from "./lifetime.ts";
import { openLogger } from "./logging.ts";
import { gatherSettings } from "./server-settings.ts";

export async function runMember(args: readonly string[]): Promise<never> {
  const { settings, notices } = await gatherSettings(args, process.env);
  const config = serverConfig(settings);
  tuneEngine();
  const logger = openLogger(config.logLevel, config.logOutputs);
  for (const { level, setting, message } of notices) logger[level]({ setting }, message);
  return runUntilSignal(async () => {
    const { serve } = await import("./serve.ts");
    return serve(config, logger);
  }, logger);
}
