// Our proxy against `etcd grpc-proxy`. Both stand before quorate, and the CPU time is the proxy's.
import { QUORATE } from "../../cluster/local-cluster.ts";
import { ProxyProcess } from "../../test/support/proxy-process.ts";
import { fanOut } from "../audience.ts";
import { putRate, putsOf, readRate, under } from "../data.ts";
import type { Suite } from "../measure.ts";
import { PROGRAMS } from "../site.ts";
import { cpuMicrosOf } from "../usage.ts";
import { KEYS, fillSmall, gets } from "./kv.ts";

export const proxy: Suite = {
  async setUp(site) {
    await site.start({ command: QUORATE });
    await fillSmall(site);
    const addresses = site.cluster.members.map(({ address }) => address);
    const command = PROGRAMS[site.side];
    const server = await ProxyProcess.plan(addresses, site.folder, { command });
    site.atEnd(() => server.kill());
    await server.restart();
    site.connect([server, server, server]);
    site.cpuMicros = () => cpuMicrosOf(server.pid!);
  },
  workloads: {
    put: (site) => putRate(site, 128, putsOf("/put/", KEYS)),
    get: (site) => readRate(site, 128, 1, gets()),
    list: (site) => readRate(site, 6, KEYS, [under("/small/")]),
    // With more watchers on each, etcd's proxy overflows its queues and ends the streams.
    "fan-out": (site) => fanOut(site, site.scaled(10_000), { streams: site.scaled(200) }),
  },
};
