import { join } from "node:path";
import { type LocalCluster, QUORATE } from "../../cluster/local-cluster.ts";
import { MemberProcess } from "../../cluster/member-process.ts";
import { LOOPBACK, reservePort } from "../../cluster/ports.ts";

/** The `grpc-proxy` of quorate or etcd. To clients it is one more member. */
export class ProxyProcess extends MemberProcess {
  static async plan({ members }: LocalCluster, folder: string, program = QUORATE) {
    const { launch } = members[0]!;
    const clientUrl = `http://${LOOPBACK}:${await reservePort()}`;
    const dataDir = join(folder, "proxy");
    return new ProxyProcess(
      { name: "proxy", dataDir, clientUrl, listenPeerUrl: "", peerUrl: "" },
      {
        ...launch,
        command: [...program, "grpc-proxy", "start"],
        flags: [`--endpoints=${members.map(({ address }) => address).join()}`],
      },
    );
  }

  protected override placeFlags() {
    return [`--listen-addr=${this.address}`, `--data-dir=${this.dataDir}`];
  }
}
