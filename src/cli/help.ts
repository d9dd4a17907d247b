// --help and --version. yargs only prints: flags.ts reads the flags, as etcd's follow Go's rules.
import { createRequire } from "node:module";
import yargs from "yargs";
import type { Argv } from "yargs";
import { ETCD_VERSION } from "../api/context.ts";
import { commands } from "./commands.ts";
import type { Entries } from "./commands.ts";
import type { FlagTable } from "./flags.ts";
import { boolean } from "./formats.ts";
import { serverFlags } from "./server-flags.ts";

export async function printHelp(args: readonly string[]): Promise<void> {
  const { version } = createRequire(import.meta.url)("quorate/package.json") as { version: string };
  const words = args[0] === "help" ? [...args.slice(1), "--help"] : args;
  const parser = yargs(words.map((arg) => arg.replace(/^-(help|version)$/, "-$&")))
    .scriptName("quorate")
    .locale("en")
    .wrap(Math.min(100, process.stdout.columns || 100))
    .version(`quorate Version: ${version}\netcd Version: ${ETCD_VERSION}`)
    .alias("help", "h")
    .command("$0", "Run one member", (member) =>
      describe(member, serverFlags).epilogue(
        "Each flag --a-b is also the variable ETCD_A_B and the key a-b in --config-file. " +
          "Other etcd flags are ignored with a log line, or refused.",
      ),
    );
  await register(parser, commands, []).parseAsync();
}

function register(parser: Argv, entries: Entries, words: readonly string[]): Argv {
  for (const [name, entry] of Object.entries(entries)) {
    parser.command(name, entry.summary, async (inner) => {
      if ("commands" in entry) return register(inner, entry.commands, [...words, name]);
      const { flags, operands } = (await entry.load()).command;
      const usage = ["$0", ...words, name, ...operands, "[flags]"].join(" ");
      return describe(inner.usage(`${usage}\n\n${entry.summary}`), flags);
    });
  }
  return parser;
}

function describe(parser: Argv, flags: FlagTable): Argv {
  for (const [name, { format, fallback, help, group, aliases = [] }] of Object.entries(flags)) {
    if (help === undefined) continue;
    const isPlain = fallback === "" || (format === boolean && fallback === "false");
    const choices = format.name.includes("|") ? `: ${format.name}` : "";
    parser.option(name, {
      alias: aliases.filter((alias) => alias.length === 1),
      describe: help + choices + (isPlain ? "" : ` (default: ${fallback})`),
      group: `${group ?? "Options"}:`,
    });
  }
  return parser;
}
