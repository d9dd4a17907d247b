import { OperatorError } from "../base/operator-error.ts";
import { quote, readArguments, readVariables, resolve } from "./flags.ts";
import type { FlagTable, Values } from "./flags.ts";

/** A subcommand. Export one as `command`, and list its module in commands.ts. */
export interface Command {
  readonly flags: FlagTable;
  readonly operands: readonly string[];
  run(args: readonly string[]): Promise<void>;
}

interface Definition<Table extends FlagTable, Operands extends readonly string[]> {
  readonly flags: Table;
  /** The names of the required arguments, such as `["FILE"]`. */
  readonly operands?: Operands;
  /** With `ETCDCTL`, `--a-b` is also read from `ETCDCTL_A_B`. */
  readonly variablePrefix?: string;
  run(values: Values<Table>, operands: { [Position in keyof Operands]: string }): Promise<void>;
}

export function defineCommand<
  Table extends FlagTable,
  const Operands extends readonly string[] = [],
>(definition: Definition<Table, Operands>): Command {
  const { flags, variablePrefix } = definition;
  const names: readonly string[] = definition.operands ?? [];
  return {
    flags,
    operands: names,
    run(args) {
      const { settings: given, operands } = readArguments(flags, args);
      const [missing, extra] = [names[operands.length], operands[names.length]];
      if (missing !== undefined) throw new OperatorError(`${missing} is missing; see --help`);
      if (extra !== undefined) {
        throw new OperatorError(`unexpected argument ${quote(extra)}; see --help`);
      }
      const inherited =
        variablePrefix === undefined
          ? []
          : readVariables(flags, variablePrefix, process.env).settings;
      const settings = new Map([...inherited, ...given]);
      const values = resolve(flags, settings);
      for (const [name, { source }] of settings) {
        const why = flags[name]?.ignored;
        if (why !== undefined) console.error(`quorate: ${source} is ignored: ${why}`);
      }
      return definition.run(values, operands as { [Position in keyof Operands]: string });
    },
  };
}
