// Installs what is missing, then builds. It is plain JavaScript because it runs before either.
import { execSync } from "node:child_process";
import { existsSync, rmSync, statSync } from "node:fs";

const installed = "node_modules/.package-lock.json";
const isStale =
  !existsSync("node_modules/typescript") ||
  !existsSync(installed) ||
  statSync(installed).mtimeMs < statSync("package-lock.json").mtimeMs;

// Under `npm install --global`, npm would otherwise pass that setting down.
const run = (command) => execSync(`npm ${command} --global=false`, { stdio: ["ignore", 2, 2] });

// As `prepare` this runs inside an install, which has just brought everything up to date.
const isInsideInstall = process.env.npm_lifecycle_event === "prepare";
if (isInsideInstall ? !existsSync("node_modules/typescript") : isStale) {
  run("ci --include=dev --ignore-scripts --no-audit --no-fund");
}
// The compiler leaves the output of deleted files behind, and a package must not hold it.
if (["pack", "publish"].includes(process.env.npm_command)) {
  rmSync("dist", { recursive: true, force: true });
}
run("run --silent build");
