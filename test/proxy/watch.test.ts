import { dirname } from "node:path";
import { afterAll, describe } from "vitest";
import { ProxyProcess } from "../support/proxy-process.ts";
import { watchScenarios } from "../watch/scenarios.ts";
import { stopProxy } from "./rig.ts";

describe("watching a member through the proxy", () => {
  // With more, it would keep everything that the stalled watchers are meant to lose.
  const flags = ["--watch-buffer-bytes=500000"];
  const proxies = new Map<string, ProxyProcess>();
  watchScenarios(async ({ clientUrl, dataDir }) => {
    if (!proxies.has(clientUrl)) {
      const proxy = await ProxyProcess.plan([clientUrl], dirname(dataDir), { flags });
      proxies.set(clientUrl, proxy);
      await proxy.restart();
    }
    return proxies.get(clientUrl)!.clientUrl;
  });
  afterAll(() => Promise.all([...proxies.values()].map(stopProxy)));
});
