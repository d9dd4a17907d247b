import { spawn } from "node:child_process";
import type { ChildProcess } from "node:child_process";
import { closeSync, existsSync, openSync, readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { Client, credentials } from "@grpc/grpc-js";
import type { ChannelCredentials } from "@grpc/grpc-js";
import { OperatorError } from "../src/base/operator-error.ts";
import type { Methods, StatusResponse } from "../src/wire/messages.ts";
import { methods } from "../src/wire/schema.ts";
import type { Draft, MethodName } from "../src/wire/schema.ts";
import { isListening } from "./ports.ts";

export interface MemberPlan {
  readonly name: string;
  readonly dataDir: string;
  readonly clientUrl: string;
  readonly listenPeerUrl: string;
  /** Differs from `listenPeerUrl` when something stands between the members. */
  readonly peerUrl: string;
}

export interface Launch {
  /** The program and its first arguments: quorate, or etcd. */
  readonly command: readonly string[];
  readonly flags: readonly string[];
  readonly env: NodeJS.ProcessEnv;
  /** For the launcher's own calls. */
  readonly credentials: ChannelCredentials | undefined;
}

export interface Exit {
  readonly code: number | null;
  readonly signal: NodeJS.Signals | null;
}

/** grpc-js would name the address in its TLS greeting, which Node 26 refuses. */
export const LOOPBACK_TLS_NAME = { "grpc.ssl_target_name_override": "localhost" };

const READY_TIMEOUT_MS = 60_000;
const PROBE_TIMEOUT_MS = 1000;

/** One member of a local cluster, which can be stopped and started again. */
export class MemberProcess implements MemberPlan {
  readonly name: string;
  readonly dataDir: string;
  readonly clientUrl: string;
  readonly listenPeerUrl: string;
  readonly peerUrl: string;
  readonly logFile: string;
  launch: Launch;
  /** Resolves when the latest process has ended. */
  exited: Promise<Exit> = Promise.resolve({ code: 0, signal: null });
  #child: ChildProcess | undefined;

  constructor(plan: MemberPlan, launch: Launch) {
    this.name = plan.name;
    this.dataDir = plan.dataDir;
    this.clientUrl = plan.clientUrl;
    this.listenPeerUrl = plan.listenPeerUrl;
    this.peerUrl = plan.peerUrl;
    this.logFile = `${plan.dataDir}.log`;
    this.launch = launch;
  }

  get pid(): number | undefined {
    return this.#child?.pid;
  }

  get isRunning(): boolean {
    return this.#child !== undefined;
  }

  /** The host and port that clients dial. */
  get address(): string {
    return new URL(this.clientUrl).host;
  }

  get log(): string {
    return existsSync(this.logFile) ? readFileSync(this.logFile, "utf8") : "";
  }

  start(extraFlags: readonly string[] = []): void {
    if (this.isRunning) throw new Error(`${this.name} is already running`);
    const [program = "", ...args] = this.launch.command;
    const flags = [...this.placeFlags(), ...this.launch.flags, ...extraFlags];
    const log = openSync(this.logFile, "a");
    // In a group of its own, so that Ctrl-C reaches only the launcher, which stops members in turn.
    const child = spawn(program, [...args, ...flags], {
      env: this.launch.env,
      stdio: ["ignore", log, log],
      detached: true,
    });
    closeSync(log);
    const guard = killWithLauncher(child);
    this.#child = child;
    this.exited = new Promise((resolve) => {
      const onExit = (code: number | null, signal: NodeJS.Signals | null): void => {
        guard.kill("SIGKILL");
        this.#child = undefined;
        resolve({ code, signal });
      };
      child.once("exit", onExit).once("error", () => onExit(127, null));
    });
  }

  signal(signal: NodeJS.Signals): void {
    this.#child?.kill(signal);
  }

  /** As `kill -9` does. */
  kill(): Promise<Exit> {
    this.signal("SIGKILL");
    return this.exited;
  }

  /** Asks it to stop cleanly. */
  stop(): Promise<Exit> {
    this.signal("SIGTERM");
    this.signal("SIGCONT");
    return this.exited;
  }

  /** Starts it again, if need be after killing it, and waits until it serves. */
  async restart(extraFlags: readonly string[] = []): Promise<void> {
    await this.kill();
    this.start(extraFlags);
    await this.ready();
  }

  status(): Promise<StatusResponse> {
    return this.#probe("Status", {});
  }

  /** Resolves once it answers a linearizable read, be it with a refusal for want of a login. */
  async ready(): Promise<void> {
    for (const deadline = Date.now() + READY_TIMEOUT_MS; ; await sleep(20)) {
      const failure = await this.#tryRead();
      if (/^$|user name is empty|permission denied|not supported for learner/.test(failure)) return;
      const lastLine = this.log.trimEnd().split("\n").at(-1) ?? "";
      if (!this.isRunning) throw new OperatorError(`${this.name} exited: ${lastLine}`);
      if (Date.now() > deadline) throw new OperatorError(`${this.name} is not ready: ${failure}`);
    }
  }

  /** The flags that say who and where it is. */
  protected placeFlags(): string[] {
    return [
      `--name=${this.name}`,
      `--data-dir=${this.dataDir}`,
      `--listen-client-urls=${this.clientUrl}`,
      `--advertise-client-urls=${this.clientUrl}`,
      `--listen-peer-urls=${this.listenPeerUrl}`,
      `--initial-advertise-peer-urls=${this.peerUrl}`,
    ];
  }

  /** Gives the reason for a failure, or no text. */
  async #tryRead(): Promise<string> {
    // A gRPC call costs far more than a knock. But a TLS port would log the knock as a failure.
    const { protocol, port } = new URL(this.clientUrl);
    if (protocol === "http:" && !(await isListening(Number(port || 80))))
      return "it does not listen";
    return this.#probe("Range", { key: Buffer.from("ready") }).then(() => "", String);
  }

  /** On a new connection, which has no back-off to wait out. */
  #probe<Name extends MethodName>(
    name: Name,
    message: Draft<Methods[Name]["request"]>,
  ): Promise<Methods[Name]["response"]> {
    const { path, request, response } = methods[name];
    const client = new Client(
      this.address,
      this.launch.credentials ?? credentials.createInsecure(),
      {
        "grpc.use_local_subchannel_pool": 1,
        "grpc.enable_http_proxy": 0,
        ...LOOPBACK_TLS_NAME,
      },
    );
    const options = { deadline: Date.now() + PROBE_TIMEOUT_MS };
    return new Promise((resolve, reject) => {
      client.makeUnaryRequest(
        path,
        request.encode,
        response.decode,
        message,
        options,
        (error, reply) => {
          client.close();
          if (reply === undefined) reject(error);
          else resolve(reply);
        },
      );
    });
  }
}

/** A shell that outlives this process, however it ends, and then sees its input close. */
function killWithLauncher({ pid }: ChildProcess): ChildProcess {
  const script = pid === undefined ? "" : `read _; kill -9 ${pid}`;
  return spawn("sh", ["-c", script], { stdio: ["pipe", "ignore", "ignore"], detached: true });
}
