import { describe, onTestFinished } from "vitest";
import { watchScenarios } from "../watch/scenarios.ts";
import { startProxy } from "./rig.ts";
import type { Proxy } from "./rig.ts";

describe("watching a member through the proxy", () => {
  const proxies = new Map<string, Proxy>();
  watchScenarios(async ({ clientUrl }) => {
    if (!proxies.has(clientUrl)) {
      // With more, it would keep everything that the stalled watchers are meant to lose.
      proxies.set(clientUrl, await startProxy([clientUrl], ["--watch-buffer-bytes=500000"]));
      onTestFinished(() => proxies.clear());
    }
    return proxies.get(clientUrl)!.url;
  });
});
