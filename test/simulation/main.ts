import { parseArgs } from "node:util";
import { crc32 } from "node:zlib";
import { simulate } from "./simulate.ts";

const USAGE = `usage: npm run simulate -- [--seed S] [--runs N] [--trace] [--marks] [--keep-going]
  Runs seeds S to S+N-1.
  --trace       print each fault and each line that a member logs
  --marks       count the rare events that happened
  --keep-going  do not stop at the first failure`;

function readOptions() {
  const flag = { type: "boolean" } as const;
  const count = { type: "string", default: "1" } as const;
  const options = { seed: count, runs: count, trace: flag, marks: flag, "keep-going": flag };
  try {
    const { values } = parseArgs({ options });
    if (!/^\d{1,9} [1-9]\d{0,8}$/.test(`${values.seed} ${values.runs}`)) {
      throw new Error("--seed takes a whole number, and --runs a positive one");
    }
    return { ...values, seed: Number(values.seed), runs: Number(values.runs) };
  } catch (error) {
    console.error(`${(error as Error).message}\n${USAGE}`);
    process.exit(2);
  }
}

const options = readOptions();
const marks = new Map<string, number>();
const total = { runs: 0, steps: 0, faults: 0, failures: 0, digest: 0 };
for (let seed = options.seed; seed < options.seed + options.runs; seed++) {
  const outcome = await simulate(seed, options.trace ? console.log : undefined);
  total.runs++;
  total.steps += outcome.steps;
  total.faults += outcome.faults;
  total.digest = crc32(String(outcome.digest), total.digest);
  for (const [mark, count] of outcome.marks) marks.set(mark, (marks.get(mark) ?? 0) + count);
  if (outcome.failure === undefined) continue;
  console.log(`seed ${seed} failed: ${outcome.failure}`);
  console.log(`replay it with: npm run simulate -- --seed ${seed} --runs 1 --trace\n`);
  total.failures++;
  process.exitCode = 1;
  if (!options["keep-going"]) break;
}

if (options.marks) {
  for (const mark of [...marks.keys()].sort()) console.log(`${marks.get(mark)}`.padStart(9), mark);
}
const { runs, steps, faults, failures, digest } = total;
console.log(
  `${runs} runs, ${steps} steps, ${faults} faults, ${failures} failures, ` +
    `digest ${digest.toString(16).padStart(8, "0")}`,
);
