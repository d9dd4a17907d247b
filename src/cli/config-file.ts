import { readFileSync } from "node:fs";
import { parseDocument } from "yaml";
import { messageOf } from "../base/message-of.ts";
import { OperatorError } from "../base/operator-error.ts";
import { lookUp, quote } from "./flags.ts";
import type { FlagTable, Settings } from "./flags.ts";

/** The file's keys are flag names, except in these sections, which leave out a prefix. */
const SECTION_PREFIXES = new Map([
  ["client-transport-security", ["", "client-", "client-cert-"]],
  ["peer-transport-security", ["peer-", "peer-cert-"]],
]);

/** A line's indent and key. Text that was copied from a web page has no-break spaces there. */
const BEFORE_VALUE = /^[ \u00a0]*([\w-]+:|-)?[ \u00a0]*/gm;

/** Reads etcd's YAML configuration file. A key with no value counts as unset. */
export function readConfigFile(table: FlagTable, file: string): Settings {
  const settings: Settings = new Map();

  function take(key: string, spellings: string[], value: unknown): void {
    const found = spellings.map((each) => lookUp(table, each)).find((each) => each !== undefined);
    if (found === undefined) throw new OperatorError(`unknown key ${quote(key)} in ${file}`);
    const [name, { format }] = found;
    const source = `${key} in ${file}`;
    const items: unknown[] = Array.isArray(value) ? value : [value ?? ""];
    if (!items.every((item) => typeof item === "string")) {
      throw new OperatorError(`${source} takes a value or a list, not nested keys`);
    }
    const text = items.join(",").trim();
    if (text !== "") settings.set(name, { text: format.fromYaml?.(text) ?? text, source });
  }

  for (const [key, value] of entriesOf(parseYaml(file), file)) {
    const prefixes = SECTION_PREFIXES.get(key);
    if (prefixes === undefined) {
      take(key, [key], value);
      continue;
    }
    for (const [inner, innerValue] of entriesOf(value, `${key} in ${file}`)) {
      const spellings = prefixes.map((prefix) => prefix + inner);
      take(`${key}.${inner}`, spellings, innerValue);
    }
  }
  return settings;
}

function parseYaml(file: string): unknown {
  try {
    // The parser misses a bare CR, so a leading comment would swallow the whole file.
    const content = readFileSync(file, "utf8")
      .replace(/\r\n?/g, "\n")
      .replace(BEFORE_VALUE, (start) => start.replaceAll("\u00a0", " "));
    // Scalars stay text, so that each flag's format reads them: a name of 007 is not the number 7.
    const document = parseDocument(content, { schema: "failsafe", customTags: ["null"] });
    const [mistake] = document.errors;
    // The parser's own advice for this one is meant for programmers.
    if (mistake?.code === "MULTIPLE_DOCS") {
      throw new Error(
        `line ${mistake.linePos?.[0].line} starts a second document; remove its "---"`,
      );
    }
    if (mistake !== undefined) throw mistake;
    return document.toJS();
  } catch (error) {
    const [cause = ""] = messageOf(error).split(/:?\n/);
    throw new OperatorError(`cannot read the configuration file ${file}: ${cause}`);
  }
}

function entriesOf(value: unknown, source: string): [string, unknown][] {
  if (typeof value !== "object" || Array.isArray(value)) {
    throw new OperatorError(`${source} must hold lines of the form "key: value"`);
  }
  return Object.entries(value ?? {});
}
