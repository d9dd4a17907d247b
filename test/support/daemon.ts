import { spawn } from "node:child_process";
import type { ChildProcess, SpawnOptions } from "node:child_process";
import { onTestFailed, onTestFinished } from "vitest";

/** A program that runs beside the current test, and is killed when that ends. */
export class Daemon {
  /** Both of its streams so far. */
  output = "";
  readonly exited: Promise<unknown>;
  private readonly child: ChildProcess;

  constructor([program, ...args]: readonly string[], options: SpawnOptions = {}) {
    this.child = spawn(program!, args, { ...options, stdio: ["ignore", "pipe", "pipe"] });
    for (const stream of [this.child.stdout!, this.child.stderr!]) {
      stream.setEncoding("utf8").on("data", (text: string) => (this.output += text));
    }
    this.exited = new Promise((resolve) => this.child.once("exit", resolve).once("error", resolve));
    onTestFailed(() => console.error(`${program} ended with:\n${this.output.slice(-4000)}`));
    onTestFinished(() => this.stop("SIGKILL"));
  }

  get lines() {
    return this.output.split("\n").slice(0, -1);
  }

  async stop(signal: NodeJS.Signals) {
    this.child.kill(signal);
    await this.exited;
  }
}
