import { OperatorError } from "../base/operator-error.ts";
import { quote, readArguments, readVariables } from "./flags.ts";
import type { FlagTable, Setting, Settings } from "./flags.ts";
import { serverFlags } from "./server-flags.ts";

/** A line for the log, which cannot be opened until the settings are known. */
export interface Notice {
  readonly level: "info" | "warn";
  readonly setting: string;
  readonly message: string;
}

const table: FlagTable = serverFlags;

/** etcd's precedence: a configuration file replaces all else, and a flag beats its variable. */
export async function gatherSettings(
  args: readonly string[],
  env: NodeJS.ProcessEnv,
): Promise<{ settings: Settings; notices: Notice[] }> {
  const { settings: flags, operands } = readArguments(table, args);
  if (operands[0] !== undefined) {
    throw new OperatorError(`unexpected argument ${quote(operands[0])}; see --help`);
  }
  const { settings: variables, unknown } = readVariables(table, "ETCD", env);
  const notices: Notice[] = [];
  for (const setting of unknown) {
    notices.push({ level: "warn", setting, message: "ignored: no flag has this name" });
  }

  let settings: Settings = new Map([...variables, ...flags]);
  const file = settings.get("config-file");
  if (file !== undefined && file.text !== "") {
    const { readConfigFile } = await import("./config-file.ts");
    settings = readConfigFile(table, file.text).set("config-file", file);
  }

  for (const [name, loser] of [...variables, ...flags]) {
    const winner = settings.get(name);
    if (winner?.text === loser.text) continue;
    notices.push(overridden(name, loser, winner?.source ?? "the configuration file"));
  }
  for (const [name, { source }] of settings) {
    const why = table[name]?.ignored;
    if (why !== undefined) {
      notices.push({ level: "info", setting: source, message: `ignored: ${why}` });
    }
  }
  return { settings, notices };
}

function overridden(name: string, { source }: Setting, winner: string): Notice {
  if (table[name]?.guards === true) {
    throw new OperatorError(`${source} would be overridden by ${winner}; set it in one place only`);
  }
  return { level: "warn", setting: source, message: `ignored: ${winner} overrides it` };
}
