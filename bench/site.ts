import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { type ClusterOptions, ETCD, LocalCluster, QUORATE } from "../cluster/local-cluster.ts";
import type { MemberProcess } from "../cluster/member-process.ts";
import { Line } from "./line.ts";
import { cpuMicrosOf, endedCpuMicros } from "./usage.ts";

export type Side = "quorate" | "etcd";
export const PROGRAMS = { quorate: QUORATE, etcd: ETCD };

/** One side of a comparison: a fresh cluster of three, and connections to it. */
export class Site implements AsyncDisposable {
  readonly side: Side;
  readonly scale: number;
  readonly folder = mkdtempSync(join(tmpdir(), "quorate-bench-"));
  cluster!: LocalCluster;
  /** At the start. */
  leader!: MemberProcess;
  isWarm = false;
  /** Where requests go. Clients are dealt over them. */
  lines: Line[] = [];
  /** The CPU time so far of what is being compared. By default that is all the servers. */
  cpuMicros = (): number =>
    this.cluster.running.reduce((sum, { pid }) => sum + cpuMicrosOf(pid!), endedCpuMicros());
  readonly #endings: (() => unknown)[] = [];

  constructor(side: Side, scale: number) {
    this.side = side;
    this.scale = scale;
    process.once("exit", this.#removeFolder);
  }

  async start(options: Partial<ClusterOptions> = {}, ca?: Buffer): Promise<void> {
    const { folder, side } = this;
    this.cluster = new LocalCluster({ folder, command: PROGRAMS[side], ...options });
    this.atEnd(() => this.cluster.kill());
    await this.cluster.start();
    // The leader comes first, so that a lone client is placed alike on both sides.
    const { leader, followers } = await this.cluster.roles();
    this.leader = leader;
    this.connect([leader, ...followers], ca);
  }

  connect(servers: readonly MemberProcess[], ca?: Buffer): void {
    const lines = servers.map(({ clientUrl }) => new Line(clientUrl, ca));
    this.atEnd(() => lines.forEach((line) => line.close()));
    this.lines = lines;
  }

  line(client = 0): Line {
    return this.lines[client % this.lines.length]!;
  }

  scaled(count: number): number {
    return Math.ceil(count * this.scale);
  }

  atEnd(ending: () => unknown): void {
    this.#endings.unshift(ending);
  }

  async [Symbol.asyncDispose](): Promise<void> {
    for (const ending of this.#endings) await ending();
    process.off("exit", this.#removeFolder);
    this.#removeFolder();
  }

  readonly #removeFolder = (): void =>
    rmSync(this.folder, { recursive: true, force: true, maxRetries: 3 });
}

// Without a handler, Ctrl-C would skip the exit hooks and leave gigabytes behind.
for (const signal of ["SIGINT", "SIGTERM"]) process.once(signal, () => process.exit(1));
