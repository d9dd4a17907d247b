import { expect, onTestFinished } from "vitest";
import type { Launch } from "../../cluster/member-process.ts";
import { metric } from "../client/rig.ts";
import { tempFolder } from "../support/cluster.ts";
import { ProxyProcess } from "../support/proxy-process.ts";

/** It must have lived until now, and must end cleanly. */
export async function stopProxy(proxy: ProxyProcess) {
  expect(await proxy.stop(), proxy.log).toEqual({ code: 0, signal: null });
}

/** A proxy for the current test. */
export async function startProxy(endpoints: readonly string[], launch?: Partial<Launch>) {
  const proxy = await ProxyProcess.plan(endpoints, tempFolder(), launch);
  await proxy.restart();
  onTestFinished(() => stopProxy(proxy));
  return proxy;
}

export const gauge = (proxy: ProxyProcess, name: string) =>
  metric(proxy.clientUrl, `etcd_grpc_proxy_${name}`);
