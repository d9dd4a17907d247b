import { readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { packageRoot } from "../../src/base/package-root.ts";
import { compare, connect, op } from "../../src/client/index.ts";
import { sharedCluster } from "../support/cluster.ts";
import { run } from "../support/programs.ts";

describe("the manual's examples run, and exit", () => {
  const cluster = sharedCluster({ size: 1 });
  const printed = {
    discovery: /^\[ '10.0.0.1:8080', '10.0.0.2:8080' \]\n\[ '10.0.0.2:8080' \]\n$/,
    election: /^(a leads\nb|b leads\na) leads\n$/,
    configuration: /^mode is default\nmode is fast\nmode is default\n$/,
  };

  test.each(Object.entries(printed))("%s", async (name, output) => {
    const file = join(packageRoot, `docs/examples/${name}.mjs`);
    const manual = readFileSync(join(packageRoot, "docs/client.md"), "utf8");
    expect(manual).toContain(readFileSync(file, "utf8"));
    const env = { ENDPOINTS: cluster.endpoints.join(), FORCE_COLOR: "0" };
    const { code, stdout } = await run([process.execPath, file], { env });
    expect(stdout).toMatch(output);
    expect(code).toBe(0);
  });
});

test("importing the client loads no server code", async () => {
  const hook = `export function load(url, context, next) {
    process._rawDebug(url);
    return next(url, context);
  }`;
  const script = `import { register } from "node:module";
    register(${JSON.stringify(`data:text/javascript,${encodeURIComponent(hook)}`)});
    await import("quorate");`;
  const command = [process.execPath, "--input-type=module", "-e", script];
  const { stderr } = await run(command, { cwd: packageRoot });
  const folders = Array.from(stderr.matchAll(/\/dist\/src\/(\w+)\//g), ([, folder]) => folder);
  expect(new Set(folders)).toEqual(new Set(["base", "client", "wire"]));
});

test.each([
  [() => connect({ endpoints: " , " }), "at least one endpoint"],
  [() => connect({ endpoints: "unix:///etcd.sock" }), "is not like http://"],
  [() => connect({ endpoints: "127.0.0.1" }), "has no port"],
  [() => connect({ endpoints: "http://127.0.0.1:1", tls: {} }), "is not https"],
  [() => op.delete({ prefix: undefined } as never), "exactly one of key, prefix and from"],
  [() => op.delete({ from: "a", to: "" }), "no key comes before"],
  [() => op.put("a", 1 as never), "value must be a string or bytes"],
  [() => op.put("a", "", { lease: 7 as never }), "its ID as a bigint"],
  [() => op.get("a", { revision: NaN }), "revision must be a whole number"],
  [() => op.txn({ if: [] } as never), "but no if"],
  [() => compare("a", "modRevision", "=", undefined as never), "must be a whole number"],
  [() => compare("a", "version", ">=" as never, 1), "must be one of =, !=, <, >"],
])("a mistake is refused before anything is sent: %$", (mistake, message) => {
  expect(mistake).toThrow(message);
});
