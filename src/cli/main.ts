// The `quorate` executable. Each path loads only its own code, so that a member starts quickly.
import { exitWith } from "./lifetime.ts";

process.on("uncaughtException", exitWith).on("unhandledRejection", exitWith);
main(process.argv.slice(2)).catch(exitWith);

async function main(args: readonly string[]): Promise<void> {
  if (asksForHelp(args)) {
    const { printHelp } = await import("./help.ts");
    await printHelp(args);
  } else if (args[0]?.startsWith("-") === false) {
    const { runCommand } = await import("./commands.ts");
    await runCommand(args);
  } else {
    const { runMember } = await import("./run-member.ts");
    await runMember(args);
  }
}

/** With a flag, or as in `help snapshot` or `snapshot help`. After `--`, all words are operands. */
function asksForHelp(args: readonly string[]): boolean {
  const words = args.includes("--") ? args.slice(0, args.indexOf("--")) : args;
  if (words.some((word) => /^--?(h|help|version)$/.test(word))) return true;
  if (words[0] === "help") return true;
  return words.at(-1) === "help" && !words.some((word) => word.startsWith("-"));
}
