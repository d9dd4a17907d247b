import { generateKeyPairSync, randomUUID } from "node:crypto";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect } from "vitest";
import { LOOPBACK, reservePort } from "../../cluster/ports.ts";
import { tempFolder } from "../support/cluster.ts";
import { Daemon } from "../support/daemon.ts";
import { requireProgram, run } from "../support/programs.ts";

const INSTALL =
  "micromamba create -p DIR -c conda-forge kubernetes-server=1.34 kubernetes-client=1.34, then put DIR/bin on PATH";

/** An API server for the current test. `storeFlags` are its other `--etcd-` flags, as for TLS. */
export async function startKubernetes(endpoints: readonly string[], storeFlags: string[] = []) {
  requireProgram("kube-apiserver", INSTALL);
  requireProgram("kubectl", INSTALL);
  const folder = tempFolder();
  const file = (name: string, content: string | Buffer) => {
    writeFileSync(join(folder, name), content);
    return join(folder, name);
  };
  const port = await reservePort();
  const token = randomUUID();
  const { privateKey } = generateKeyPairSync("ec", { namedCurve: "P-256" });
  const accountKey = file("account.key", privateKey.export({ type: "sec1", format: "pem" }));
  new Daemon([
    "kube-apiserver",
    `--etcd-servers=${endpoints.join()}`,
    ...storeFlags,
    `--bind-address=${LOOPBACK}`,
    `--advertise-address=${LOOPBACK}`,
    `--secure-port=${port}`,
    `--cert-dir=${folder}`,
    `--token-auth-file=${file("tokens.csv", `${token},admin,admin,system:masters\n`)}`,
    `--service-account-key-file=${accountKey}`,
    `--service-account-signing-key-file=${accountKey}`,
    "--service-account-issuer=https://kubernetes.default.svc",
    "--service-cluster-ip-range=10.0.0.0/24",
    "--endpoint-reconciler-type=none",
    // These bring expiry and compaction within a test's reach.
    "--event-ttl=10s",
    "--lease-reuse-duration-seconds=1",
    "--etcd-compaction-interval=5s",
  ]);

  const command = [
    "kubectl",
    `--kubeconfig=${file("kubeconfig", "")}`,
    `--server=https://${LOOPBACK}:${port}`,
    `--certificate-authority=${join(folder, "apiserver.crt")}`,
    "--tls-server-name=kubernetes",
    `--token=${token}`,
    `--cache-dir=${join(folder, "cache")}`,
  ];
  /** Gives what kubectl printed, and throws if it failed. `manifest` is its input. */
  const kubectl = async (args: string[], manifest?: object) => {
    const input = JSON.stringify(manifest);
    const { code, stdout, stderr } = await run([...command, ...args], { input });
    if (code !== 0) throw new Error(`kubectl ${args.join(" ")} exited with ${code}: ${stderr}`);
    return stdout;
  };
  const get = async (path: string) => JSON.parse(await kubectl(["get", "--raw", path]));

  const patience = { timeout: 100_000, interval: 1000 };
  await expect.poll(() => kubectl(["get", "--raw", "/readyz"]), patience).toBe("ok");
  await expect.poll(() => get("/api/v1/namespaces/default")).toBeDefined();
  return { kubectl, get, spawnKubectl: (args: string[]) => new Daemon([...command, ...args]) };
}
