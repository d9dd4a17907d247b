// The `quorate` executable. Each path loads only its own code, so that a member starts quickly.
import { exitWith } from "./lifetime.ts";

process.on("uncaughtException", exitWith).on("unhandledRejection", exitWith);

const args = process.argv.slice(2);
const namesCommand = args[0]?.startsWith("-") === false;

if (namesCommand || args.some((arg) => /^--?(h|help|version)$/.test(arg))) {
  const { runCommand } = await import("./commands.ts");
  await runCommand(args);
} else {
  const { runMember } = await import("./run-member.ts");
  await runMember(args);
}
