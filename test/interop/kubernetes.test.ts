import { join } from "node:path";
import { expect, test } from "vitest";
import { packageRoot } from "../../src/base/package-root.ts";
import { startCluster } from "../support/cluster.ts";
import { startKubernetes } from "./kubernetes.ts";

const CONFIG_MAPS = "/api/v1/namespaces/default/configmaps";
const CREATE = ["create", "--validate=false", "--filename=-"];
const REPLACE = ["replace", "--validate=false", "--filename=-"];

const configMap = (name: string) => ({ apiVersion: "v1", kind: "ConfigMap", metadata: { name } });

const widgets = {
  apiVersion: "apiextensions.k8s.io/v1",
  kind: "CustomResourceDefinition",
  metadata: { name: "widgets.example.com" },
  spec: {
    group: "example.com",
    scope: "Namespaced",
    names: { plural: "widgets", kind: "Widget" },
    versions: [
      {
        name: "v1",
        served: true,
        storage: true,
        schema: { openAPIV3Schema: { type: "object", properties: { size: { type: "integer" } } } },
      },
    ],
  },
};

test("Kubernetes runs on three members, and through the death of their leader", async () => {
  const cluster = await startCluster();
  const { kubectl, get, spawnKubectl } = await startKubernetes(cluster.endpoints);
  const manifest = join(packageRoot, "docs/examples/statefulset.yaml");
  expect(await kubectl(["apply", "-f", manifest])).toContain("statefulset.apps/quorate created");
  const watch = spawnKubectl([
    "get",
    "configmaps",
    "--watch",
    "--output-watch-events",
    String.raw`--output=jsonpath={.type} {.object.metadata.name}{"\n"}`,
  ]);
  const expectedEvents: string[] = [];

  const exercise = async (round: string) => {
    const names = Array.from({ length: 7 }, (_, number) => `${round}-${number}`);
    await kubectl(CREATE, { apiVersion: "v1", kind: "List", items: names.map(configMap) });
    await expect(kubectl(CREATE, configMap(names[0]!))).rejects.toThrow("AlreadyExists");
    expectedEvents.push(...names.map((name) => `ADDED ${name}`));
    await expect.poll(() => watch.lines).toEqual(expectedEvents);

    const original = await get(`${CONFIG_MAPS}/${names[0]}`);
    await kubectl(REPLACE, { ...original, data: { writer: "first" } });
    const stale = kubectl(REPLACE, { ...original, data: { writer: "second" } });
    await expect(stale).rejects.toThrow("Conflict");
    expect((await get(`${CONFIG_MAPS}/${names[0]}`)).data).toEqual({ writer: "first" });

    // Events are not cached by the API server, so their pages come from the store.
    const event = (name: string) => ({
      apiVersion: "v1",
      kind: "Event",
      metadata: { name },
      involvedObject: { namespace: "default" },
    });
    await kubectl(CREATE, { apiVersion: "v1", kind: "List", items: names.map(event) });
    const list = (kind: string) =>
      kubectl(["get", kind, "--chunk-size=2", "--output=jsonpath={.items[*].metadata.name}"]);
    expect(await list("events")).toBe(names.join(" "));
    expect(await list("configmaps")).toBe(names.join(" "));
    expect((await get(`${CONFIG_MAPS}?limit=2`)).metadata.remainingItemCount).toBe(5);

    const widget = { apiVersion: "example.com/v1", kind: "Widget", metadata: { name: round } };
    await kubectl(CREATE, { ...widget, size: 3 });
    expect(await kubectl(["get", "widget", round, "--output=jsonpath={.size}"])).toBe("3");

    await kubectl(["delete", "configmaps", "--wait=false", ...names]);
    expectedEvents.push(`MODIFIED ${names[0]}`, ...names.map((name) => `DELETED ${name}`));
    await expect.poll(() => watch.lines).toEqual(expectedEvents);

    const patience = { timeout: 60_000, interval: 1000 };
    await expect.poll(() => list("events"), patience).toBe("");
    const revision = original.metadata.resourceVersion;
    const past = `/api/v1/events?resourceVersion=${revision}&resourceVersionMatch=Exact`;
    await expect.poll(() => get(past).catch(String), patience).toMatch("too old");
  };

  await kubectl(CREATE, widgets);
  await kubectl(["wait", "--for=condition=Established", "crd", widgets.metadata.name]);
  await exercise("before");
  await (await cluster.leader()).kill();
  await expect.poll(() => kubectl(["get", "--raw", "/readyz"])).toBe("ok");
  await exercise("after");
  expect(await kubectl(["get", "widgets", "--output=name"])).toMatch(/after\n.*before\n/);
}, 300_000);
