import { execFile, spawnSync } from "node:child_process";
import { QUORATE } from "../../cluster/local-cluster.ts";

export function requireProgram(name: string, installCommand: string) {
  if (spawnSync("sh", ["-c", 'command -v "$0"', name]).status !== 0) {
    throw new Error(`these tests need ${name}; install it with: ${installCommand}`);
  }
}

export interface RunOptions {
  readonly input?: string;
  readonly env?: NodeJS.ProcessEnv;
  readonly cwd?: string;
  readonly timeoutMs?: number;
}

/** Runs a program to its end. A failure is a result, not an error. */
export function run(
  [program, ...args]: readonly string[],
  { input = "", env, cwd, timeoutMs = 110_000 }: RunOptions = {},
) {
  return new Promise<{ code: number | null; stdout: string; stderr: string }>((resolve) => {
    const options = {
      env: { ...process.env, ...env },
      cwd,
      maxBuffer: 2 ** 28,
      timeout: timeoutMs,
    };
    const child = execFile(program!, args, options, (_, stdout, stderr) =>
      resolve({ code: child.exitCode, stdout, stderr }),
    );
    child.stdin!.on("error", () => {}).end(input);
  });
}

export const runQuorate = (args: readonly string[], options?: RunOptions) =>
  run([...QUORATE, ...args], options);

/** Gives what etcdctl printed, and throws if it failed. */
export async function etcdctl(
  endpoints: readonly string[],
  args: readonly string[],
  options?: RunOptions,
) {
  const { code, stdout, stderr } = await run(
    ["etcdctl", `--endpoints=${endpoints.join()}`, ...args],
    options,
  );
  if (code !== 0) throw new Error(`etcdctl ${args.join(" ")} exited with ${code}: ${stderr}`);
  return stdout;
}
