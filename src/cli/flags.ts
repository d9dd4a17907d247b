// What every command's flags have in common. A command declares a table of flags. Arguments,
// variables and a configuration file each give `Settings`, which are still text, and `resolve`
// checks those against the table and turns them into typed values.
import { OperatorError } from "../base/operator-error.ts";
import { boolean } from "./formats.ts";
import type { Format } from "./formats.ts";

export interface Flag<T = unknown> {
  readonly format: Format<T>;
  /** The default, spelled as on the command line. */
  readonly fallback: string;
  readonly help?: string;
  /** The heading in `--help`. */
  readonly group?: string;
  /** Earlier names, which work as well. */
  readonly aliases?: readonly string[];
  /** It guards safety or access, so another setting may not silently override it. */
  readonly guards?: boolean;
  /** Why the flag has no effect. */
  readonly ignored?: string;
  /** Why any value but the default is an error. */
  readonly refused?: string;
}

export type FlagTable = Readonly<Record<string, Flag>>;

export type Values<Table extends FlagTable> = {
  readonly [Name in keyof Table]: Table[Name] extends Flag<infer T> ? T : never;
};

export interface Setting {
  readonly text: string;
  /** As the user wrote it, such as `--name` or `ETCD_NAME`. */
  readonly source: string;
}

/** By the flag's name in its table. */
export type Settings = Map<string, Setting>;

export function flag<T>(format: Format<T>, fallback: string, help: string): Flag<T> {
  return { format, fallback, help };
}

/** Accepted with one log line, because it tunes a part that does not exist here. */
export function ignored<T>(format: Format<T>, fallback: string, why: string): Flag<T> {
  return { format, fallback, ignored: why };
}

export function refused<T>(format: Format<T>, fallback: string, why: string): Flag<T> {
  return { format, fallback, refused: why, guards: true };
}

/** Gives each flag of a table the same extra properties. */
export function all<Table extends FlagTable>(
  shared: Pick<Flag, "group" | "guards">,
  table: Table,
): Table {
  const entries = Object.entries(table).map(([name, each]) => [name, { ...shared, ...each }]);
  return Object.fromEntries(entries) as Table;
}

/** Finds a flag by its name or by an earlier one. */
export function lookUp(table: FlagTable, spelling: string): [name: string, flag: Flag] | undefined {
  return Object.entries(table).find(
    ([name, { aliases }]) => name === spelling || aliases?.includes(spelling) === true,
  );
}

/**
 * Reads arguments by Go's rules, which JavaScript's parsers do not offer: one dash is as good as
 * two, a boolean takes a value only after `=`, any other flag takes whatever follows it, and the
 * last of a repeated flag wins.
 */
export function readArguments(
  table: FlagTable,
  args: readonly string[],
): { settings: Settings; operands: string[] } {
  const settings: Settings = new Map();
  const operands: string[] = [];
  const rest = [...args];
  for (let arg = rest.shift(); arg !== undefined && arg !== "--"; arg = rest.shift()) {
    const [, spelling, attached] = /^--?([^=]+)(?:=(.*))?$/s.exec(arg) ?? [];
    if (spelling === undefined) {
      operands.push(arg);
      continue;
    }
    const source = `${spelling.length === 1 ? "-" : "--"}${spelling}`;
    const found = lookUp(table, spelling);
    if (found === undefined) throw new OperatorError(`unknown flag ${quote(source)}; see --help`);
    const [name, { format }] = found;
    const text = attached ?? (format === boolean ? "true" : rest.shift());
    if (text === undefined) throw new OperatorError(`${source} needs a value`);
    if (attached === undefined && /^--[a-z]/.test(text)) {
      throw new OperatorError(`${source} needs a value, but is followed by ${quote(text)}`);
    }
    if (format === boolean && attached === undefined && /^(true|false)$/i.test(rest[0] ?? "")) {
      throw new OperatorError(`${source} takes its value after "=": write ${source}=${rest[0]}`);
    }
    settings.set(name, { text, source });
  }
  return { settings, operands: [...operands, ...rest] };
}

/** Reads `--a-b` from the variable `PREFIX_A_B`. An empty variable counts as unset. */
export function readVariables(
  table: FlagTable,
  prefix: string,
  env: NodeJS.ProcessEnv,
): { settings: Settings; unknown: string[] } {
  const settings: Settings = new Map();
  const unknown: string[] = [];
  for (const [source, value] of Object.entries(env)) {
    const text = value?.trim() ?? "";
    if (!source.startsWith(`${prefix}_`) || text === "") continue;
    const spelling = source.slice(prefix.length + 1).replaceAll("_", "-");
    const found = lookUp(table, spelling.toLowerCase());
    if (found === undefined) unknown.push(source);
    else settings.set(found[0], { text, source });
  }
  return { settings, unknown };
}

export function resolve<Table extends FlagTable>(table: Table, settings: Settings): Values<Table> {
  const values: Record<string, unknown> = {};
  for (const [name, { format, fallback, refused }] of Object.entries(table)) {
    const { text, source } = settings.get(name) ?? { text: fallback, source: `--${name}` };
    const value = format.parse(text);
    if (refused !== undefined && String(value) !== String(format.parse(fallback))) {
      throw new OperatorError(`${source} is not supported: ${refused}`);
    }
    if (value === undefined) {
      throw new OperatorError(`${source}: ${quote(text)} is not ${format.expected}`);
    }
    values[name] = value;
  }
  return values as Values<Table>;
}

/** Keeps a user's text on one line of a message. */
export function quote(text: string): string {
  return JSON.stringify(text);
}
