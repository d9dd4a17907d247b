import { OperatorError } from "../base/operator-error.ts";
import type { Command } from "./command.ts";
import { quote } from "./flags.ts";

type Entry = { readonly summary: string } & (
  { readonly load: () => Promise<{ command: Command }> } | { readonly commands: Entries }
);
export type Entries = Readonly<Record<string, Entry>>;

/** An entry with `commands` of its own gives two words, as in `snapshot restore`. */
export const commands: Entries = {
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
  let entries = commands;
  for (let words = 1; ; words++) {
    const word = args[words - 1] ?? "";
    const entry = Object.hasOwn(entries, word) ? entries[word] : undefined;
    if (entry === undefined) refuseCommand(args.slice(0, words - 1), word, entries);
    if ("load" in entry) return (await entry.load()).command.run(args.slice(words));
    entries = entry.commands;
  }
}

function refuseCommand(group: readonly string[], word: string, entries: Entries): never {
  const problem =
    group.length > 0 && /^(-|$)/.test(word)
      ? `${quote(group.join(" "))} needs a command after it`
      : `${quote([...group, word].join(" "))} is not a command`;
  const names = new Intl.ListFormat("en", { type: "disjunction" }).format(Object.keys(entries));
  throw new OperatorError(`${problem}; use ${names}, or see --help`);
}
