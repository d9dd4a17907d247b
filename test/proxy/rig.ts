import { spawn } from "node:child_process";
import { once } from "node:events";
import { expect, onTestFinished } from "vitest";
import { LOOPBACK, reservePort } from "../../cluster/ports.ts";
import { QUORATE } from "../support/cluster.ts";

/** A proxy process, which the caller must stop. */
export async function launchProxy(endpoints: readonly string[], flags: readonly string[] = []) {
  const address = `${LOOPBACK}:${await reservePort()}`;
  const [program, ...args] = QUORATE;
  const own = [`--endpoints=${endpoints.join()}`, `--listen-addr=${address}`, ...flags];
  const child = spawn(program!, [...args, "grpc-proxy", "start", ...own], { stdio: "pipe" });
  const exited = once(child, "exit");
  let log = "";
  await new Promise<void>((resolve, reject) => {
    child.stderr.on("data", (chunk) => (log += chunk).includes("serving clients") && resolve());
    void exited.then(() => reject(new Error(`the proxy exited: ${log}`)));
  });
  const url = `http://${address}`;
  return {
    url,
    address,
    pid: child.pid!,
    async gauge(name: string) {
      const page = await (await fetch(`${url}/metrics`)).text();
      return Number(new RegExp(`^etcd_grpc_proxy_${name} (\\S+)`, "m").exec(page)![1]);
    },
    /** It must have lived until now, and must end cleanly. */
    async stop() {
      child.kill("SIGTERM");
      expect(await exited, log).toEqual([0, null]);
    },
  };
}

export type Proxy = Awaited<ReturnType<typeof launchProxy>>;

/** A proxy for the current test. */
export async function startProxy(endpoints: readonly string[], flags?: readonly string[]) {
  const proxy = await launchProxy(endpoints, flags);
  onTestFinished(() => proxy.stop());
  return proxy;
}
