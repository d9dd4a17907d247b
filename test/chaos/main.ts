import { randomInt } from "node:crypto";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { readOptions, refuse } from "../support/options.ts";
import { runChaos } from "./chaos.ts";

const USAGE = "npm run chaos -- [--minutes M] [--members 3|5] [--seed S]";
const { minutes, members, seed } = readOptions(USAGE, {
  minutes: 1,
  members: 3,
  seed: randomInt(1, 1e9),
});
if (members !== 3 && members !== 5) refuse(USAGE, "--members takes 3 or 5");

const folder = mkdtempSync(join(tmpdir(), "quorate-chaos-"));
console.log(`seed ${seed}, in ${folder}`);
const { counts, failure } = await runChaos({
  folder,
  seed,
  size: members,
  durationMs: minutes * 60_000,
  onStrike: ({ startMs, fault, victim }) =>
    console.log(`${(startMs / 1000).toFixed(1).padStart(7)} s  ${fault}  ${victim}`),
});

console.log();
for (const [what, count] of Object.entries(counts)) console.log(`${count}`.padStart(9), what);
if (failure) {
  console.log(`\nfailed: ${failure.stack}`);
  console.log(`Open ${join(folder, "timeline.html")}. The history and the logs are beside it.`);
} else {
  console.log("\npassed");
  rmSync(folder, { recursive: true });
}
// After a failure, calls may still be waiting for members that are gone.
process.exit(failure ? 1 : 0);
