// The values of flags, spelled as etcd takes them, which mostly means as Go does.

export interface Format<T> {
  /** Shown in `--help`. */
  readonly name: string;
  /** Completes "… is not". */
  readonly expected: string;
  /** Gives `undefined` for text that is not in this format. */
  readonly parse: (text: string) => T | undefined;
  /** Rewrites a spelling that only a configuration file allows. */
  readonly fromYaml?: (text: string) => string;
}

export const text: Format<string> = { name: "text", expected: "text", parse: (value) => value };

/** A shell leaves the `~` of `--flag=~/a` alone, and so does a file. It would name a folder "~". */
export const path: Format<string> = {
  name: "path",
  expected: 'a usable path: write out the home folder in place of "~"',
  parse: (value) => (/^~(\/|$)/.test(value) ? undefined : value),
};

export const boolean: Format<boolean> = {
  name: "boolean",
  expected: "true or false",
  parse(value) {
    if (/^(1|t|true)$/i.test(value)) return true;
    return /^(0|f|false)$/i.test(value) ? false : undefined;
  },
  fromYaml: (value) => value.replace(/^(y|yes|on)$/i, "true").replace(/^(n|no|off)$/i, "false"),
};

export function integer(least = -Infinity, most = Infinity): Format<number> {
  const range = most < Infinity ? ` from ${least} to ${most}` : ` of ${least} or more`;
  return {
    name: "number",
    expected: `a whole number${least > -Infinity ? range : ""}`,
    parse(value) {
      // Go reads 0100 as 64, which few people mean, so that spelling is refused.
      if (!/^([+-]?(0|[1-9](_?\d)*)|0x[\da-f]+)$/i.test(value)) return undefined;
      const number = Number(value.replaceAll("_", ""));
      return number >= least && number <= most ? number : undefined;
    },
  };
}

const UNIT_MS = { ns: 1e-6, us: 1e-3, µs: 1e-3, μs: 1e-3, ms: 1, s: 1e3, m: 6e4, h: 36e5 };
const DURATION_PART = new RegExp(`(\\d+\\.?\\d*|\\.\\d+)(${Object.keys(UNIT_MS).join("|")})`, "g");

/** In milliseconds. */
export const duration: Format<number> = {
  name: "duration",
  expected: "a duration with a unit, such as 500ms, 5s or 1h30m",
  parse(value) {
    if (value === "0") return 0;
    if (value === "" || value.replace(DURATION_PART, "") !== "") return undefined;
    return [...value.matchAll(DURATION_PART)].reduce(
      (sum, [, amount, unit]) => sum + Number(amount) * UNIT_MS[unit as keyof typeof UNIT_MS],
      0,
    );
  },
  fromYaml: (value) => value.replace(/^\d+$/, "$&ns"),
};

export function oneOf<const Choice extends string>(...choices: Choice[]): Format<Choice> {
  return {
    name: choices.filter(Boolean).join("|"),
    expected: `one of ${choices.join(", ")}`,
    parse: (value) => choices.find((choice) => choice.toLowerCase() === value.toLowerCase()),
  };
}

/** Comma-separated. Spaces around an item and empty items are dropped. */
export function listOf<T>(item: Format<T>): Format<T[]> {
  return {
    name: `${item.name},…`,
    expected: `a comma-separated list, each item ${item.expected}`,
    parse(value) {
      const parts = value.split(",").map((part) => part.trim());
      const items = parts.filter((part) => part !== "").map(item.parse);
      return items.every((parsed) => parsed !== undefined) ? items : undefined;
    },
  };
}

/** Stays text, because member IDs are hashes of it and `URL` would drop a port of 80 or 443. */
export const url: Format<string> = {
  name: "url",
  expected: "of the form http://host:port or https://host:port",
  parse(value) {
    const [, scheme, address] = /^(https?):\/\/([^/?#@\s]+:\d+)\/?$/i.exec(value) ?? [];
    return scheme !== undefined && URL.canParse(value)
      ? `${scheme.toLowerCase()}://${address}`
      : undefined;
  },
};

/** Spelled as a browser sends it: in lower case, and without its scheme's default port. */
export const origin: Format<string> = {
  name: "origin",
  expected: "* or of the form https://host or http://host:port",
  parse(value) {
    if (value === "*") return value;
    const isOrigin = /^https?:\/\/[^/?#@*\s]+\/?$/i.test(value) && URL.canParse(value);
    return isOrigin ? new URL(value).origin : undefined;
  },
};

export const hostName: Format<string> = {
  name: "host",
  expected: "* or a name or an address, with no scheme or port",
  parse: (value) =>
    /^(\*|[\w.-]+|\[?([\da-f]*:){2,}[\da-f.]*\]?)$/i.test(value) ? value.toLowerCase() : undefined,
};

/** `name=value`. */
export function named<T>(format: Format<T>): Format<[string, T]> {
  return {
    name: `name=${format.name}`,
    expected: `name=value, with a value ${format.expected}`,
    parse(pair) {
      const [, name, right = ""] = /^([^=]+?)\s*=\s*(.*)$/.exec(pair) ?? [];
      const value = format.parse(right);
      return name !== undefined && value !== undefined ? [name, value] : undefined;
    },
  };
}
