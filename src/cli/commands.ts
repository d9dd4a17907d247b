// Subcommands, --help and --version. yargs finds the command and prints help; flags.ts reads the
// flags, because etcd's follow Go's rules.
import { createRequire } from "node:module";
import yargs from "yargs";
import type { Argv } from "yargs";
import { ETCD_VERSION } from "../api/context.ts";
import { OperatorError } from "../base/operator-error.ts";
import type { Command } from "./command.ts";
import { quote } from "./flags.ts";
import type { FlagTable } from "./flags.ts";
import { boolean } from "./formats.ts";
import { serverFlags } from "./server-flags.ts";

type Entry = { readonly summary: string } & (
  { readonly load: () => Promise<{ command: Command }> } | { readonly commands: Entries }
);
type Entries = Readonly<Record<string, Entry>>;

/** An entry with `commands` of its own gives two words, as in `snapshot restore`. */
const commands: Entries = {
  "grpc-proxy": {
    summary: "Stand between clients and a cluster, and merge their watches",
    commands: { start: { summary: "Run the proxy", load: () => import("./grpc-proxy.ts") } },
  },
  cluster: {
    summary: "Run three members on this machine",
    load: () => import("../../cluster/command.ts"),
  },
  status: {
    summary: "Show every member of a cluster, and what is wrong",
    load: () => import("./status/command.ts"),
  },
  snapshot: {
    summary: "Work with backups, which `etcdctl snapshot save` takes",
    commands: {
      restore: {
        summary: "Make a member's data folder from a backup",
        load: () => import("./snapshot-restore.ts"),
      },
      status: {
        summary: "Check a backup, and print its hash, revision, keys and size",
        load: () => import("./snapshot-status.ts"),
      },
    },
  },
};

export async function runCommand(args: readonly string[]): Promise<void> {
  const { version } = createRequire(import.meta.url)("quorate/package.json") as { version: string };
  const parser = yargs(args.map((arg) => arg.replace(/^-(help|version)$/, "-$&")))
    .scriptName("quorate")
    .locale("en")
    .wrap(Math.min(100, process.stdout.columns || 100))
    .version(`quorate Version: ${version}\netcd Version: ${ETCD_VERSION}`)
    .alias("help", "h")
    .fail(false)
    .command(
      "$0",
      "Run one member",
      (member) =>
        describe(member, serverFlags).epilogue(
          "Each flag --a-b is also the variable ETCD_A_B and the key a-b in --config-file. " +
            "Other etcd flags are ignored with a log line, or refused.",
        ),
      () => refuseCommand(args.slice(0, 1)),
    );
  await register(parser, commands, args, 1).parseAsync();
}

function register(parser: Argv, entries: Entries, args: readonly string[], depth: number): Argv {
  const words = args.slice(0, depth);
  for (const [name, entry] of Object.entries(entries)) {
    if ("commands" in entry) {
      parser.command(
        name,
        entry.summary,
        (group) => register(group, entry.commands, args, depth + 1),
        () => refuseCommand(args.slice(0, depth + 1)),
      );
      continue;
    }
    parser.command(
      name,
      entry.summary,
      async (leaf) => {
        const { flags, operands } = (await entry.load()).command;
        const usage = ["$0", ...words, ...operands, "[flags]"].join(" ");
        return describe(leaf.usage(`${usage}\n\n${entry.summary}`), flags);
      },
      async () => (await entry.load()).command.run(args.slice(depth)),
    );
  }
  return parser;
}

function describe(parser: Argv, flags: FlagTable): Argv {
  for (const [name, { format, fallback, help, group }] of Object.entries(flags)) {
    if (help === undefined) continue;
    const isPlain = fallback === "" || (format === boolean && fallback === "false");
    const choices = format.name.includes("|") ? `: ${format.name}` : "";
    parser.option(name, {
      describe: help + choices + (isPlain ? "" : ` (default: ${fallback})`),
      group: `${group ?? "Options"}:`,
    });
  }
  return parser;
}

function refuseCommand(words: readonly string[]): never {
  throw new OperatorError(`${quote(words.join(" "))} is not a command; see --help`);
}
