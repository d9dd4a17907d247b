// No Docker engine is needed: Compose reads the file, and its commands run as plain processes.
import { symlinkSync } from "node:fs";
import { join } from "node:path";
import { beforeAll, expect, onTestFinished, test } from "vitest";
import { reservePort } from "../../cluster/ports.ts";
import { packageRoot } from "../../src/base/package-root.ts";
import { tempFolder } from "../support/cluster.ts";
import { Daemon } from "../support/daemon.ts";
import { requireProgram, run } from "../support/programs.ts";
import { Rpc } from "../support/rpc.ts";

interface Service {
  command: string[];
  environment: Record<string, string>;
  healthcheck: { test: string[] };
  ports: { host_ip: string; published: string; target: number }[];
  volumes: { type: string; source: string; target: string }[];
}

let services: [name: string, Service][];

beforeAll(async () => {
  requireProgram("docker-compose", "micromamba install --channel conda-forge docker-compose");
  const config = await run(["docker-compose", "config", "--format=json"], { cwd: packageRoot });
  expect(config).toMatchObject({ code: 0, stderr: "" });
  services = Object.entries(JSON.parse(config.stdout).services);
});

test("each member has its own volume, and publishes its client port on loopback only", () => {
  expect(services).toHaveLength(3);
  for (const [name, { ports, volumes, environment, command }] of services) {
    expect(ports).toMatchObject([{ host_ip: "127.0.0.1", target: 2379 }]);
    expect(command).toContain(`--advertise-client-urls=http://127.0.0.1:${ports[0]!.published}`);
    expect(volumes).toMatchObject([
      { type: "volume", source: name, target: environment.ETCD_DATA_DIR },
    ]);
  }
});

test("the members' commands form a cluster, and their health checks follow its quorum", async () => {
  const folder = tempFolder();
  symlinkSync(join(packageRoot, "bin/quorate.cjs"), join(folder, "quorate"));
  const ports = new Map<string, { client: number; peer: number }>();
  for (const [name] of services) {
    ports.set(name, { client: await reservePort(), peer: await reservePort() });
  }

  const members = services.map(([name, { command, environment, healthcheck, volumes }]) => {
    const localise = (text: string) =>
      text
        .replace(volumes[0]!.target, join(folder, name))
        .replace(/\/\/([\w.]+):(\d+)/g, (_, host, port) => {
          const { client, peer } = ports.get(host) ?? ports.get(name)!;
          return `//127.0.0.1:${port === "2380" ? peer : client}`;
        });
    const variables = Object.entries(environment).map(([key, value]) => [key, localise(value)]);
    const env = { ...Object.fromEntries(variables), PATH: `${folder}:${process.env.PATH}` };
    const rpc = new Rpc(`http://127.0.0.1:${ports.get(name)!.client}`);
    onTestFinished(() => rpc.close());
    return {
      rpc,
      daemon: new Daemon(command.map(localise), { env }),
      checkHealth: async () => (await run(healthcheck.test.slice(1).map(localise))).code,
    };
  });

  for (const { checkHealth } of members) await expect.poll(checkHealth).toBe(0);
  await members[0]!.rpc.put("greeting", "hello");
  expect(await members[2]!.rpc.get("greeting")).toBe("hello");

  for (const { daemon } of members.slice(1)) await daemon.stop("SIGKILL");
  expect(await members[0]!.checkHealth()).toBe(1);
});
