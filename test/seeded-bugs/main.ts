// Shows that the checks can fail. Each patch here plants one bug in a copy of the source, and the
// simulator must catch it with a seed that the true source passes. Arguments pick patches by name.
import { spawnSync } from "node:child_process";
import { cpSync, mkdtempSync, readdirSync, rmSync, symlinkSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { packageRoot } from "../../src/base/package-root.ts";

const MAX_SEEDS = 2000;
const COPIED = ["package.json", "tsconfig.json", "proto", "src", "test"];
const patches = join(packageRoot, "test", "seeded-bugs");

function run(cwd: string, program: string, ...args: string[]) {
  const result = spawnSync(program, args, { cwd, encoding: "utf8" });
  if (result.error) throw result.error;
  return result;
}

function simulate(root: string, seed: number, runs: number) {
  const args = ["test/simulation/main.ts", `--seed=${seed}`, `--runs=${runs}`];
  return run(root, process.execPath, "--import", "tsx", ...args);
}

/** Says how the bug was caught, or throws. */
function hunt(bug: string, copy: string): string {
  for (const name of COPIED) cpSync(join(packageRoot, name), join(copy, name), { recursive: true });
  symlinkSync(join(packageRoot, "node_modules"), join(copy, "node_modules"));
  const patched = run(copy, "git", "apply", "--unidiff-zero", join(patches, `${bug}.patch`));
  if (patched.status !== 0) throw new Error(`the patch no longer applies\n${patched.stderr}`);

  const { stdout, stderr } = simulate(copy, 1, MAX_SEEDS);
  const [, seed, failure] = /^seed (\d+) failed: (.*)/m.exec(stdout) ?? [];
  if (failure === undefined) throw new Error(`it was not caught\n${stdout}${stderr}`);
  if (/^(Reference|Syntax|Type)Error/.test(failure)) {
    throw new Error(`the patch no longer fits the code around it: ${failure}`);
  }
  if (simulate(packageRoot, Number(seed), 1).status !== 0) {
    throw new Error(`seed ${seed} fails without the patch too`);
  }
  return `caught by seed ${seed}: ${failure}`;
}

const all = readdirSync(patches).flatMap((name) => /^(.*)\.patch$/.exec(name)?.[1] ?? []);
const bugs = process.argv.length > 2 ? process.argv.slice(2) : all;
let caught = 0;
for (const bug of bugs) {
  const copy = mkdtempSync(join(tmpdir(), "quorate-bug-"));
  try {
    if (!all.includes(bug)) throw new Error(`there is no such bug; there are ${all.join(", ")}`);
    console.log(`${bug}: ${hunt(bug, copy)}`);
    caught++;
  } catch (error) {
    console.log(`${bug}: FAILED: ${(error as Error).message}`);
    process.exitCode = 1;
  } finally {
    rmSync(copy, { recursive: true });
  }
}
console.log(`${caught} of ${bugs.length} seeded bugs caught`);
