import { once } from "node:events";
import { readFileSync } from "node:fs";
import { get } from "node:https";
import { credentials } from "@grpc/grpc-js";
import { expect, test } from "vitest";
import { reservePort } from "../../cluster/ports.ts";
import { createAuthority } from "../support/certificates.ts";
import { startCluster, tempFolder } from "../support/cluster.ts";
import { bytes, untilHungUp } from "./rig.ts";

test("kubeadm's TLS and metrics flags secure three real members", async () => {
  const authority = await createAuthority(tempFolder());
  const own = await authority.issue("member");
  const user = await authority.issue("user", { hosts: [] });
  const [ca, key, cert] = [authority.caFile, user.keyFile, user.certFile].map((file) =>
    readFileSync(file),
  );
  const metricsPorts = await Promise.all([0, 1, 2].map(() => reservePort()));
  const tlsFlags = ["--", "--peer-"].flatMap((prefix) => [
    `${prefix}cert-file=${own.certFile}`,
    `${prefix}key-file=${own.keyFile}`,
    `${prefix}trusted-ca-file=${authority.caFile}`,
    `${prefix}client-cert-auth=true`,
  ]);
  const cluster = await startCluster({
    credentials: credentials.createSsl(ca, key, cert),
    peerScheme: "https",
    flags: (_, i) => [...tlsFlags, `--listen-metrics-urls=http://127.0.0.1:${metricsPorts[i]}`],
  });

  await cluster.rpc().call("Put", { key: bytes("k"), value: bytes("v") });
  await cluster.expectAgreement();
  const metrics = await (await fetch(`http://127.0.0.1:${metricsPorts[0]}/metrics`)).text();
  expect(metrics).toContain("\netcd_server_has_leader 1\n");
  expect(metrics).toContain("\netcd_debugging_mvcc_keys_total 1\n");
  expect(metrics).toMatch(/\netcd_disk_wal_fsync_duration_seconds_count [1-9]/);

  const [{ clientUrl, peerUrl }] = cluster.members;
  const health = (secrets) =>
    once(get(`${clientUrl}/health`, { ca, agent: false, ...secrets }), "response");
  expect((await health({ key, cert }))[0].resume().statusCode).toBe(200);
  await expect(health({})).rejects.toThrow();
  await untilHungUp(new URL(peerUrl), bytes("PRI * HTTP/2.0"));
});
