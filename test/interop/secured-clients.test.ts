import { readFileSync } from "node:fs";
import { credentials } from "@grpc/grpc-js";
import { expect, test } from "vitest";
import { reservePort } from "../../cluster/ports.ts";
import { CHEAP_HASHES, Visitor, passwordOf, secure } from "../auth/rig.ts";
import { createAuthority } from "../support/certificates.ts";
import { startCluster, tempFolder } from "../support/cluster.ts";
import { startKubernetes } from "./kubernetes.ts";
import { LEADER_KEY, STATUS_KEY, startPatroni } from "./patroni.ts";

const patience = { timeout: 90_000, interval: 500 };

test("Kubernetes runs over mutual TLS on members with kubeadm's flags, with auth off and on", async () => {
  const authority = await createAuthority(tempFolder());
  const { caFile } = authority;
  const [server, peer, root, apiServer] = await Promise.all(
    ["server", "peer", "root", "kube-apiserver-etcd-client"].map((name) => authority.issue(name)),
  );
  const probePorts = [await reservePort(), await reservePort(), await reservePort()];
  const [ca, key, cert] = [caFile, root!.keyFile, root!.certFile].map((file) => readFileSync(file));
  const cluster = await startCluster({
    credentials: credentials.createSsl(ca, key, cert),
    peerScheme: "https",
    // The launcher gives the name, the folder, the URLs and the initial cluster.
    flags: (_, position) => [
      `--cert-file=${server!.certFile}`,
      `--key-file=${server!.keyFile}`,
      `--trusted-ca-file=${caFile}`,
      "--client-cert-auth=true",
      `--peer-cert-file=${peer!.certFile}`,
      `--peer-key-file=${peer!.keyFile}`,
      `--peer-trusted-ca-file=${caFile}`,
      "--peer-client-cert-auth=true",
      `--listen-metrics-urls=http://127.0.0.1:${probePorts[position]}`,
      "--snapshot-count=10000",
      "--feature-gates=InitialCorruptCheck=true",
      "--watch-progress-notify-interval=5s",
    ],
  });
  const { kubectl, spawnKubectl } = await startKubernetes(cluster.endpoints, [
    `--etcd-cafile=${caFile}`,
    `--etcd-certfile=${apiServer!.certFile}`,
    `--etcd-keyfile=${apiServer!.keyFile}`,
  ]);
  const watch = spawnKubectl(["get", "configmaps", "--watch", "--output=name"]);
  await kubectl(["create", "configmap", "before"]);
  await expect.poll(() => watch.lines).toEqual(["configmap/before"]);

  // Its watches began with auth off, and go on under its certificate's name.
  const admin = new Visitor(cluster.rpc());
  await admin.addUser("root");
  await admin.addUser("kube-apiserver-etcd-client", "/registry/");
  await admin.call("AuthEnable");
  await kubectl(["create", "configmap", "after"]);
  await expect.poll(() => watch.lines).toEqual(["configmap/before", "configmap/after"]);
  for (const port of probePorts) {
    for (const path of ["livez", "readyz"]) {
      expect(await (await fetch(`http://127.0.0.1:${port}/${path}`)).text()).toBe("ok\n");
    }
  }

  await admin.revoke("kube-apiserver-etcd-client", "/registry/");
  await expect(kubectl(["create", "configmap", "denied"])).rejects.toThrow("permission denied");
}, 300_000);

test("Patroni runs with a password, and logs in again when its token ends", async () => {
  const cluster = await startCluster({ flags: [CHEAP_HASHES] });
  const root = await secure(cluster.rpc());
  await root.addUser("patroni", "/service/");
  const password = passwordOf("patroni");
  const settings = { username: "patroni", password, use_proxies: true };
  const node = await startPatroni("a", cluster.endpoints, settings);
  await expect.poll(node.role, patience).toBe("primary");
  const valueOf = async (key: string) => (await root.get(key)).kvs[0]?.value.toString();
  await expect.poll(() => valueOf(LEADER_KEY), patience).toBe("a");
  await expect.poll(() => valueOf(STATUS_KEY), patience).toBeDefined();

  await root.call("UserChangePassword", { name: "patroni", password });
  const position = await valueOf(STATUS_KEY);
  await node.sql("create table notes (note text)");
  await expect.poll(() => valueOf(STATUS_KEY), patience).not.toBe(position);
  expect([await valueOf(LEADER_KEY), await node.role()]).toEqual(["a", "primary"]);
}, 300_000);
