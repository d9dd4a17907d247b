// Members as real processes on loopback, for `npm start`, the tests and the benchmarks.
import { mkdirSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import type { ChannelCredentials } from "@grpc/grpc-js";
import { OperatorError } from "../src/base/operator-error.ts";
import { packageRoot } from "../src/base/package-root.ts";
import { MemberProcess } from "./member-process.ts";
import type { MemberPlan } from "./member-process.ts";
import { LOOPBACK, reservePort } from "./ports.ts";

export const QUORATE: readonly string[] = [process.execPath, join(packageRoot, "bin/quorate.cjs")];
export const ETCD: readonly string[] = ["etcd"];

export interface ClusterOptions {
  /** Holds each member's data folder and log. */
  readonly folder: string;
  readonly size?: number;
  readonly command?: readonly string[];
  /** More flags, for every member or by its place in the cluster. */
  readonly flags?: readonly string[] | ((plan: MemberPlan, position: number) => readonly string[]);
  readonly env?: NodeJS.ProcessEnv;
  /** Fixed ports for each member. Free ones are picked by default. */
  readonly ports?: readonly { readonly client: number; readonly peer: number }[];
  /** With these, clients are served over TLS. `flags` must name the certificates. */
  readonly credentials?: ChannelCredentials;
  readonly peerScheme?: "http" | "https";
  /** Gives the port that others dial to reach a member's peer port. */
  readonly frontPeerPort?: (name: string, port: number) => Promise<number>;
}

const LEADER_TIMEOUT_MS = 30_000;

export class LocalCluster {
  readonly members: MemberProcess[] = [];
  readonly #options: ClusterOptions;

  constructor(options: ClusterOptions) {
    this.#options = options;
  }

  get endpoints(): string[] {
    return this.members.map((member) => member.clientUrl);
  }

  get running(): MemberProcess[] {
    return this.members.filter((member) => member.isRunning);
  }

  /** The value of `--initial-cluster`. */
  get initialCluster(): string {
    return this.members.map(({ name, peerUrl }) => `${name}=${peerUrl}`).join(",");
  }

  /** Chooses the founders' names, folders and ports, without starting them. */
  async plan(): Promise<void> {
    mkdirSync(this.#options.folder, { recursive: true });
    while (this.members.length < (this.#options.size ?? 3)) await this.planMember();
    for (const member of this.members) {
      const flags = [`--initial-cluster=${this.initialCluster}`, ...member.launch.flags];
      member.launch = { ...member.launch, flags };
    }
  }

  /** Resolves once every member serves. If one cannot, none is left running. */
  async start(): Promise<void> {
    if (this.members.length === 0) await this.plan();
    try {
      for (const member of this.members) member.start();
      await Promise.all(this.members.map((member) => member.ready()));
    } catch (error) {
      await this.kill();
      throw error;
    }
  }

  /** Lists one more member. A newcomer must be added to the cluster before it is started. */
  async planMember(): Promise<MemberProcess> {
    const { folder, command = QUORATE, flags = [], env, ports, credentials } = this.#options;
    const { peerScheme = "http", frontPeerPort } = this.#options;
    const position = this.members.length;
    const name = `m${position + 1}`;
    const client = ports?.[position]?.client ?? (await reservePort());
    const peer = ports?.[position]?.peer ?? (await reservePort());
    const plan = {
      name,
      dataDir: join(folder, name),
      clientUrl: `${credentials === undefined ? "http" : "https"}://${LOOPBACK}:${client}`,
      listenPeerUrl: `${peerScheme}://${LOOPBACK}:${peer}`,
      peerUrl: `${peerScheme}://${LOOPBACK}:${(await frontPeerPort?.(name, peer)) ?? peer}`,
    };
    // The launcher's own settings for etcd must not leak into its members.
    const inherited = Object.entries(process.env).filter(([key]) => !key.startsWith("ETCD_"));
    const member = new MemberProcess(plan, {
      command,
      flags: typeof flags === "function" ? flags(plan, position) : flags,
      env: { ...Object.fromEntries(inherited), ...env },
      credentials,
    });
    this.members.push(member);
    return member;
  }

  /** Waits until one of `among` leads in the highest term that any of them knows. */
  async leader(among: readonly MemberProcess[] = this.running): Promise<MemberProcess> {
    for (const deadline = Date.now() + LEADER_TIMEOUT_MS; Date.now() < deadline; await sleep(20)) {
      const statuses = await Promise.all(
        among.map((member) => member.status().catch(() => undefined)),
      );
      const leader = among.find((_, position) => {
        const status = statuses[position];
        if (status === undefined || status.leader !== status.header?.memberId) return false;
        return statuses.every((other) => (other?.raftTerm ?? 0n) <= status.raftTerm);
      });
      if (leader !== undefined) return leader;
    }
    throw new OperatorError("no member became the leader");
  }

  async roles(): Promise<{ leader: MemberProcess; followers: MemberProcess[] }> {
    const leader = await this.leader();
    return { leader, followers: this.running.filter((member) => member !== leader) };
  }

  async stop(): Promise<void> {
    await Promise.all(this.members.map((member) => member.stop()));
  }

  async kill(): Promise<void> {
    await Promise.all(this.members.map((member) => member.kill()));
  }
}
