// The package as users get it, on the Node that the PATH gives. It needs npm's registry.
import {
  copyFileSync,
  mkdirSync,
  mkdtempSync,
  readFileSync,
  readdirSync,
  rmSync,
  writeFileSync,
} from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { packageRoot } from "../../src/base/package-root.ts";
import { launch, reserveSixPorts } from "../cluster/rig.ts";
import { startCluster, tempFolder } from "../support/cluster.ts";
import { run } from "../support/programs.ts";
import { bytes } from "../support/rpc.ts";

const INSTALL_MS = 600_000;
const root = mkdtempSync(join(tmpdir(), "quorate-install-"));
afterAll(() => rmSync(root, { recursive: true, force: true }));

async function succeed(command: string[], cwd: string) {
  const { code, stdout, stderr } = await run(command, { cwd, timeoutMs: INSTALL_MS });
  expect(code, `${command.join(" ")}\n${stdout}${stderr}`).toBe(0);
  return stdout;
}

const sources = {
  tarball: async () =>
    join(
      root,
      (
        await succeed(["npm", "pack", "--silent", `--pack-destination=${root}`], packageRoot)
      ).trim(),
    ),
  // This installs the last commit, not the working tree.
  git: async () => `git+${pathToFileURL(packageRoot).href}`,
};

describe.each(Object.entries(sources))(`on Node ${process.version}, from %s`, (name, source) => {
  const project = join(root, name);
  const quorate = [join(project, "node_modules/.bin/quorate")];

  beforeAll(async () => {
    mkdirSync(project);
    writeFileSync(join(project, "package.json"), '{ "type": "module" }');
    const flags = ["--no-audit", "--no-fund", "--prefer-offline", "--engine-strict"];
    await succeed(["npm", "install", ...flags, await source()], project);
  }, INSTALL_MS);

  test("the package holds only what it needs", () => {
    const files = readdirSync(join(project, "node_modules/quorate"), { recursive: true });
    const needed =
      /^(package\.json|bin\/.*|proto\/.*|dist\/quorate\..*|dist\/src\/(base|client|wire)\/.*)$/;
    const others = files.filter((file) => file.includes(".") && !needed.test(file));
    expect(others.filter((file) => !file.startsWith("node_modules/"))).toEqual(["README.md"]);
    expect(files).toContain("LICENSE");
    expect(files).toContain("dist/quorate.cjs.licences.txt");
  });

  test("V8 accepts the executable's bytecode", async () => {
    const script = `
      const { filename, bytecodePath, compile } = require("./node_modules/quorate/bin/bundle.cjs");
      const source = fs.readFileSync(filename);
      String(compile(source, fs.readFileSync(bytecodePath(source))).cachedDataRejected)`;
    expect(await succeed(["node", "--print", script], project)).toBe("false\n");
  });

  test("the bytecode does not name the folder that it was built in", () => {
    const dist = join(project, "node_modules/quorate/dist");
    const bytecode = readdirSync(dist).find((file) => file.endsWith(".bytecode"));
    expect(readFileSync(join(dist, bytecode), "latin1")).not.toMatch(
      /(?<![\w.-])\/[\w./-]+\/dist\/quorate\.cjs/,
    );
  });

  test("a strict TypeScript program uses the client on `quorate cluster`", async () => {
    const { members } = await launch(tempFolder(), (await reserveSixPorts())[0], quorate);
    copyFileSync(join(import.meta.dirname, "consumer.ts"), join(project, "consumer.ts"));
    const tsc = join(packageRoot, "node_modules/.bin/tsc");
    const strict = ["--strict", "--exactOptionalPropertyTypes", "--noUncheckedIndexedAccess"];
    await succeed([tsc, ...strict, "--module", "nodenext", "consumer.ts"], project);
    const urls = members.map(({ url }) => url);
    expect(await succeed(["node", "consumer.js", ...urls], project)).toBe("true 2 2 true\n");
    const status = [...quorate, "status", `--endpoints=${urls[0]}`, "--dial-timeout=20s"];
    expect(await succeed(status, project)).toContain("The cluster is healthy.");
  });

  test("three members put, get and watch, and keep their data through a restart", async () => {
    const cluster = await startCluster({ command: quorate });
    const { leader, followers } = await cluster.roles();
    const [writer, reader] = followers.map((member) => cluster.rpc(member));
    const watch = reader.stream("Watch");
    onTestFinished(watch.cancel);
    watch.send({ createRequest: { key: bytes("key") } });
    await watch.next();
    const large = "x".repeat(1_000_000);
    await writer.put("key", large);
    expect((await watch.next()).events[0].kv.value.toString()).toBe(large);
    await leader.kill();
    await writer.put("key", "second");
    expect((await watch.next()).events[0].kv.value.toString()).toBe("second");

    await cluster.kill();
    await cluster.start();
    for (const member of cluster.members) {
      expect(await cluster.rpc(member).get("key")).toBe("second");
    }
    const body = JSON.stringify({ key: btoa("key") });
    const reply = await fetch(`${leader.clientUrl}/v3/kv/range`, { method: "POST", body });
    expect(await reply.json()).toMatchObject({ kvs: [{ value: btoa("second") }] });
    expect(await (await fetch(`${leader.clientUrl}/metrics`)).text()).toContain("has_leader 1");
    for (const member of cluster.members) expect((await member.stop()).code).toBe(0);
    // Node prints its warnings, of deprecation for example, as plain text.
    for (const { log } of cluster.members) expect(log).not.toMatch(/^[^{\n]/m);
  });
});
