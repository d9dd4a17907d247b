import { join } from "node:path";
import { QUORATE } from "../../cluster/local-cluster.ts";
import { type Launch, MemberProcess } from "../../cluster/member-process.ts";
import { LOOPBACK, reservePort } from "../../cluster/ports.ts";

/** The `grpc-proxy` of quorate or etcd. To clients it is one more member. */
export class ProxyProcess extends MemberProcess {
  static async plan(endpoints: readonly string[], folder: string, launch: Partial<Launch> = {}) {
    const { command = QUORATE, flags = [], env = {}, credentials } = launch;
    const clientUrl = `${credentials ? "https" : "http"}://${LOOPBACK}:${await reservePort()}`;
    const dataDir = join(folder, `proxy-${new URL(clientUrl).port}`);
    return new ProxyProcess(
      { name: "proxy", dataDir, clientUrl, listenPeerUrl: "", peerUrl: "" },
      {
        command: [...command, "grpc-proxy", "start"],
        flags: [`--endpoints=${endpoints.join()}`, ...flags],
        env: { PATH: process.env.PATH, ...env },
        credentials,
      },
    );
  }

  protected override placeFlags() {
    return [`--listen-addr=${this.address}`, `--data-dir=${this.dataDir}`];
  }
}
