import { LocalCluster } from "../../cluster/local-cluster.ts";
import type { MemberProcess } from "../../cluster/member-process.ts";
import { Violation } from "../history/history.ts";
import { PeerProxies } from "../support/peer-proxies.ts";
import { ProxyProcess } from "../support/proxy-process.ts";

export const ELECTION_MS = 500;

/** The processes under test. None of them may end unless it is told to. */
export class Stage {
  readonly links = new PeerProxies();
  readonly cluster: LocalCluster;
  proxy!: ProxyProcess;
  /** Rejects when a process exits by itself. */
  readonly upset: Promise<never>;
  private onUpset!: (violation: Violation) => void;
  private readonly sent = new Map<MemberProcess, NodeJS.Signals>();
  private isOver = false;

  constructor(
    private readonly folder: string,
    size: number,
  ) {
    const flags = [`--election-timeout=${ELECTION_MS}`, `--heartbeat-interval=${ELECTION_MS / 10}`];
    this.cluster = new LocalCluster({ folder, size, flags, frontPeerPort: this.links.front });
    this.upset = new Promise((_, reject) => (this.onUpset = reject));
  }

  get members() {
    return this.cluster.members;
  }

  async open() {
    await this.cluster.plan();
    this.proxy = await ProxyProcess.plan(this.cluster.endpoints, this.folder);
    for (const each of [...this.members, this.proxy]) this.start(each);
    await this.ready();
  }

  async ready() {
    await Promise.all([...this.members, this.proxy].map((each) => each.ready()));
  }

  start(process: MemberProcess) {
    if (this.isOver) throw new Error("the run is over");
    this.sent.delete(process);
    process.start();
    void process.exited.then(({ code, signal }) => {
      const sent = this.sent.get(process);
      if (signal === sent || (sent === "SIGTERM" && code === 0)) return;
      const lastLines = process.log.trimEnd().split("\n").slice(-12);
      const rule = `${process.name} exited by itself (${signal ?? code})`;
      this.onUpset(new Violation(rule, ...lastLines));
    });
  }

  async end(process: MemberProcess, signal: "SIGKILL" | "SIGTERM") {
    this.sent.set(process, signal);
    process.signal(signal);
    await process.exited;
  }

  /** How often the members have logged this. */
  timesLogged(message: string) {
    return this.members.reduce((sum, { log }) => sum + log.split(message).length - 1, 0);
  }

  get snapshotsInstalled() {
    return this.timesLogged("installed a peer's state");
  }

  async close() {
    this.isOver = true;
    const processes = [...this.members, this.proxy].filter((each) => each?.isRunning);
    await Promise.all(processes.map((each) => this.end(each, "SIGKILL")));
    this.links.close();
  }
}
