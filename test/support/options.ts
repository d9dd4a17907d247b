import { parseArgs } from "node:util";

/** A script's options. Each takes text or a positive number, as its default does. */
export function readOptions<Options extends Record<string, string | number>>(
  usage: string,
  defaults: Options,
): Options {
  const names = Object.keys(defaults);
  const options = Object.fromEntries(names.map((name) => [name, { type: "string" as const }]));
  try {
    const given = Object.entries(parseArgs({ options }).values).map(([name, text]) => {
      if (typeof defaults[name] === "string") return [name, text];
      if (Number(text) > 0 && Number.isFinite(Number(text))) return [name, Number(text)];
      throw new Error(`--${name} takes a positive number`);
    });
    return { ...defaults, ...Object.fromEntries(given) };
  } catch (error) {
    refuse(usage, (error as Error).message);
  }
}

export function refuse(usage: string, problem: string): never {
  console.error(`${problem}\nusage: ${usage}`);
  process.exit(2);
}
