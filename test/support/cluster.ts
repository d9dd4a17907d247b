// Real members for tests. They run dist/, so build first; `npm test` does.
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, beforeAll, expect, onTestFinished } from "vitest";
import { LocalCluster, QUORATE } from "../../cluster/local-cluster.ts";
import type { ClusterOptions } from "../../cluster/local-cluster.ts";
import type { MemberProcess } from "../../cluster/member-process.ts";
import { PeerProxies } from "./peer-proxies.ts";
import { Rpc } from "./rpc.ts";

export { ETCD, QUORATE } from "../../cluster/local-cluster.ts";
export type { MemberProcess };

export interface TestClusterOptions extends Omit<ClusterOptions, "folder"> {
  /** Puts `proxies` between the members. */
  readonly proxied?: boolean;
}

/** The command under options of `ulimit`. Past `-f`, in blocks, a write fails as on a full disk. */
export function limitedQuorate(limit: string) {
  return ["sh", "-c", `trap "" XFSZ; ulimit ${limit} && exec "$@"`, "sh", ...QUORATE];
}

const makeFolder = () => mkdtempSync(join(tmpdir(), "quorate-"));
const removeFolder = (path: string) => rmSync(path, { recursive: true, force: true });

/** Removed when the current test ends. */
export function tempFolder() {
  const path = makeFolder();
  onTestFinished(() => removeFolder(path));
  return path;
}

export class TestCluster extends LocalCluster {
  readonly folder: string;
  readonly proxies: PeerProxies;
  private readonly rpcs = new Map<MemberProcess, Rpc>();

  constructor(options: TestClusterOptions = {}) {
    const folder = makeFolder();
    const proxies = new PeerProxies();
    super({ ...options, folder, ...(options.proxied && { frontPeerPort: proxies.front }) });
    this.folder = folder;
    this.proxies = proxies;
  }

  rpc(member: MemberProcess = this.running[0]!) {
    if (!this.rpcs.has(member))
      this.rpcs.set(member, new Rpc(member.clientUrl, member.launch.credentials));
    return this.rpcs.get(member)!;
  }

  async idOf(member: MemberProcess) {
    return (await member.status()).header!.memberId;
  }

  /** Adds a member through the API, starts it and waits until it serves. */
  async addMember({ isLearner = false } = {}) {
    const rpc = this.rpc();
    const member = await this.planMember();
    const { members } = await rpc.call("MemberAdd", { peerURLs: [member.peerUrl], isLearner });
    const listed = members.map(({ name, peerURLs }) => `${name || member.name}=${peerURLs[0]}`);
    const joining = [`--initial-cluster=${listed.join()}`, "--initial-cluster-state=existing"];
    member.launch = { ...member.launch, flags: [...joining, ...member.launch.flags] };
    await member.restart();
    return member;
  }

  /** Waits until the running members have the same revision and hash. Stop writing first. */
  async expectAgreement() {
    const summaries = () =>
      Promise.all(
        this.running.map(async (member) => {
          const { header, hash, compactRevision } = await this.rpc(member).call("HashKV", {});
          return `revision ${header!.revision}, compacted ${compactRevision}, hash ${hash}`;
        }),
      );
    await expect.poll(async () => [...new Set(await summaries())]).toHaveLength(1);
  }

  async close() {
    for (const rpc of this.rpcs.values()) rpc.close();
    await this.kill();
    this.proxies.close();
    removeFolder(this.folder);
  }
}

/** A cluster for the current test. */
export async function startCluster(options?: TestClusterOptions) {
  const cluster = new TestCluster(options);
  onTestFinished(() => cluster.close());
  await cluster.start();
  return cluster;
}

/** One cluster for all the tests of the enclosing file or `describe`. */
export function sharedCluster(options?: TestClusterOptions) {
  const cluster = new TestCluster(options);
  beforeAll(() => cluster.start());
  afterAll(() => cluster.close());
  return cluster;
}
