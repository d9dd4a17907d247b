// A computer with two disks, on which a supervisor keeps one member running.
import { createHandlers } from "../../src/api/handlers.ts";
import type { Handlers } from "../../src/api/service.ts";
import type { Clock } from "../../src/base/clock.ts";
import type { Logger } from "../../src/base/logger.ts";
import type { Environment } from "../../src/member/environment.ts";
import { Member } from "../../src/member/member.ts";
import type { Birth } from "../../src/member/storage.ts";
import type { MemberId } from "../../src/raft/types.ts";
import type { Folder } from "../../src/base/folder.ts";
import { isSegmentName } from "../../src/wal/segments.ts";
import { FakeDisk } from "../support/fake-disk.ts";
import type { Cluster } from "./cluster.ts";
import { FakeHome } from "./fake-home.ts";
import { Port } from "./network.ts";
import { Process } from "./scheduler.ts";

/** One run of the program, from its start to its end. */
export interface Run {
  readonly process: Process;
  readonly port: Port;
  /** Told when the run ends: clients' connections. */
  readonly onEnd: Set<() => void>;
  /** Set once it has started. */
  member?: Member;
  handlers?: Handlers;
}

const API_OPTIONS = { maxRequestBytes: 1 << 20, maxTxnOps: 128, watchProgressIntervalMs: 1000 };
const RESTART_MS = 150;

export class Machine {
  readonly url: string;
  id: MemberId | undefined;
  disk: FakeDisk;
  home: FakeHome;
  run: Run | undefined;
  /** Why it last stopped by itself. */
  lastWords = "";
  /** What a fault has done to its log. */
  logFate: "sound" | "rotten" | "wiped" = "sound";
  /** It has stopped for a reason that no restart cures. */
  isRetired = false;
  private lastRecord = { name: "", position: 0 };

  constructor(
    private readonly cluster: Cluster,
    readonly name: string,
    private readonly firstBoot: (environment: Environment) => Promise<Birth>,
  ) {
    this.url = `http://${name}:2380`;
    [this.disk, this.home] = this.newDisks();
  }

  /** For when it is known to be up. */
  get member(): Member {
    if (!this.run?.member) throw new Error(`${this.name} is not running`);
    return this.run.member;
  }

  get isUp(): boolean {
    return this.run?.member !== undefined;
  }

  start(): void {
    if (this.run || this.isRetired) return;
    const { scheduler, network, random, settings } = this.cluster;
    const rate = 1 + (2 * random.next() - 1) * settings.clockDrift;
    const process = new Process(scheduler, rate, scheduler.nowMs);
    const run: Run = { process, port: new Port(network, this.url, process), onEnd: new Set() };
    this.run = run;
    this.serve(run).catch((error: unknown) => this.onFailure(run, error));
  }

  /** As by SIGKILL: connections close, and what was written stays in the system's cache. */
  kill(): void {
    this.run?.port.hangUpAll();
    this.disk.kill();
    this.endRun();
  }

  losePower(): void {
    this.disk.losePower();
    this.endRun();
  }

  /** As by SIGTERM. It never resolves if the process is killed meanwhile. */
  async stop(): Promise<void> {
    const { run, member } = this;
    await member.handOver();
    await member.stop();
    if (run === this.run) this.kill();
  }

  startAfter(delayMs: number): void {
    this.cluster.clock.after(delayMs, () => this.start());
  }

  wipe(): void {
    this.kill();
    [this.disk, this.home] = this.newDisks();
    this.logFate = "wiped";
  }

  /** Spares the last record: rot there looks just like a torn write. */
  rotLog(): void {
    const { random } = this.cluster;
    const name = random.pick(this.disk.names());
    const { lastRecord } = this;
    const bytes = name === lastRecord.name ? lastRecord.position : this.disk.contentOf(name).length;
    if (bytes === 0) return;
    this.disk.flipBit(name, random.below(bytes * 8));
    this.logFate = "rotten";
  }

  private async serve(run: Run): Promise<void> {
    const { cluster } = this;
    const environment: Environment = {
      clock: run.process,
      random: cluster.random.next,
      logger: this.logger(),
      network: run.port,
      walFolder: this.notingRecords(this.disk.mount()),
      stateHome: this.home.mount(run.process),
    };
    const options = { ...cluster.settings.member, name: this.name, clientUrls: [] };
    const member = await Member.start(environment, options, {
      firstBoot: () => this.firstBoot(environment),
    });
    this.id = member.id;
    if (this.logFate === "rotten") this.logFate = "sound";
    run.member = member;
    run.handlers = createHandlers({ ...API_OPTIONS, ...environment, member });
    cluster.checks.watch(this, run, member);
    await member.stopped;
  }

  private onFailure(run: Run, error: unknown): void {
    if (run !== this.run) return;
    const { cluster } = this;
    const excuse = cluster.checks.excuseFor(this, error);
    if (excuse === undefined) return cluster.scheduler.fail(error);
    cluster.mark(`exit: ${excuse.reason}`, this.name);
    this.lastWords = (error as Error).message;
    this.isRetired = excuse.isFinal;
    this.kill();
    this.startAfter(RESTART_MS);
  }

  private endRun(): void {
    const { run } = this;
    if (!run) return;
    this.run = undefined;
    run.process.isAlive = false;
    for (const listener of run.onEnd) listener();
  }

  private newDisks(): [FakeDisk, FakeHome] {
    const { random } = this.cluster;
    // A disk's answers reach a process only while that runs.
    const clock = { after: (ms, action) => this.run?.process.after(ms, action) } as Clock;
    return [new FakeDisk({ random: random.next, clock, sectorBytes: 64 }), new FakeHome(random)];
  }

  private notingRecords(folder: Folder): Folder {
    const open: Folder["open"] = async (name) => {
      const file = await folder.open(name);
      const write: typeof file.write = async (position, chunks) => {
        await file.write(position, chunks);
        if (chunks[0]?.some((byte) => byte !== 0)) this.lastRecord = { name, position };
      };
      return isSegmentName(name) ? { ...file, write } : file;
    };
    return { ...folder, open };
  }

  private logger(): Logger {
    const log = (facts: Record<string, unknown>, message: string) => {
      this.cluster.mark(message, this.name, facts);
      this.cluster.checks.onLog(this, facts, message);
    };
    return { debug: log, info: log, warn: log, error: log };
  }
}
