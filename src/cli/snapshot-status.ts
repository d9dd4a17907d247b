import prettyBytes from "pretty-bytes";
import { snapshotStatus } from "../backup/status.ts";
import type { SnapshotStatus } from "../backup/status.ts";
import { defineCommand } from "./command.ts";
import { flag } from "./flags.ts";
import { oneOf } from "./formats.ts";
import { fileFlags } from "./snapshot-flags.ts";

const HEADINGS = ["HASH", "REVISION", "TOTAL KEYS", "TOTAL SIZE", "VERSION"];

/** As etcdutl prints them, for the scripts that read its output. */
const printers = {
  simple: (status: SnapshotStatus): string => cellsOf(status).join(", "),
  json: (status: SnapshotStatus): string => JSON.stringify(status),
  table: (status: SnapshotStatus): string => table(cellsOf(status)),
  fields: ({ hash, revision, totalKey, totalSize, version = "" }: SnapshotStatus): string =>
    Object.entries({
      Hash: hash,
      Revision: revision,
      Keys: totalKey,
      Size: totalSize,
      Version: version,
    })
      .map(([name, value]) => `"${name}" : ${value}`)
      .join("\n"),
};

export const command = defineCommand({
  flags: {
    "write-out": {
      ...flag(oneOf("simple", "json", "table", "fields"), "simple", "The output's form"),
      aliases: ["w"],
    },
    ...fileFlags,
  },
  operands: ["FILE"],
  async run(values, [file]) {
    const status = await snapshotStatus(file, { skipHashCheck: values["skip-hash-check"] });
    console.log(printers[values["write-out"]](status));
  },
});

function cellsOf({ hash, revision, totalKey, totalSize, version = "" }: SnapshotStatus): string[] {
  return [hash.toString(16), `${revision}`, `${totalKey}`, prettyBytes(totalSize), version];
}

function table(cells: readonly string[]): string {
  const widths = cells.map((cell, column) => Math.max(cell.length, HEADINGS[column]!.length));
  const rule = `+${widths.map((width) => "-".repeat(width + 2)).join("+")}+`;
  const row = (texts: readonly string[]): string =>
    `| ${texts.map((text, column) => text.padStart(widths[column]!)).join(" | ")} |`;
  return [rule, row(HEADINGS), rule, row(cells), rule].join("\n");
}
