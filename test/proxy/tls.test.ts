// TLS on both sides of the proxy, which is also the client's TLS.
import { readFileSync } from "node:fs";
import { credentials } from "@grpc/grpc-js";
import { expect, test } from "vitest";
import { open, take } from "../client/rig.ts";
import { APP, enableAuth } from "../client/scenarios.ts";
import { createAuthority } from "../support/certificates.ts";
import type { Issued } from "../support/certificates.ts";
import { startCluster, tempFolder } from "../support/cluster.ts";
import { runQuorate } from "../support/programs.ts";
import { startProxy } from "./rig.ts";

test("certificates are checked at each hop, and none lends its name to a client", async () => {
  const authority = await createAuthority(tempFolder());
  const [server, root] = [await authority.issue("server"), await authority.issue("root")];
  const nameless = await authority.issue("nameless", { commonName: "" });
  const ca = readFileSync(authority.caFile);
  const showing = ({ certFile, keyFile }: Issued) => ({
    ca,
    cert: readFileSync(certFile),
    key: readFileSync(keyFile),
  });
  const serving = [
    `--cert-file=${server.certFile}`,
    `--key-file=${server.keyFile}`,
    `--trusted-ca-file=${authority.caFile}`,
  ];
  const dialling = ({ certFile, keyFile }: Issued) => [
    `--cacert=${authority.caFile}`,
    `--cert=${certFile}`,
    `--key=${keyFile}`,
  ];
  const tls = showing(root);
  const secured = credentials.createSsl(ca, tls.key, tls.cert);
  const { endpoints } = await startCluster({
    size: 1,
    flags: [...serving, "--client-cert-auth", "--bcrypt-cost=4"],
    credentials: secured,
  });
  const direct = open(endpoints, { tls });
  await enableAuth(direct);
  const { header } = await direct.put("/app/a", "as root, by certificate");

  const named = startProxy(endpoints, { flags: dialling(root) });
  await expect(named).rejects.toThrow("has a common name");
  const flags = [...serving, ...dialling(nameless)];
  const { address } = await startProxy(endpoints, { flags, credentials: secured });
  await expect(open(address, { tls }).get("/app/a")).rejects.toThrow("user name is empty");
  const watch = open(address, { tls, auth: APP }).watch({ prefix: "/app/", fromRevision: 1 });
  expect(await take(watch, 1)).toMatchObject([{ revision: header.revision }]);

  const failure = async (options: object) => {
    const client = open(address, { tls: options });
    return String(await client.get("/app/a", { timeoutMs: 500 }).catch((error) => error));
  };
  await Promise.all([
    expect.poll(() => failure({ ca })).toContain("cannot reach"),
    expect.poll(() => failure({ ...tls, ca: undefined })).toMatch(/cannot reach.*certificate/),
    expect.poll(() => failure({ ...tls, servername: "other.test" })).toContain("altnames"),
  ]);
});

test.each([
  ["--namespace=/a", "--namespace is not supported"],
  ["--listen-addr=23790", "is not of the form host:port"],
  ["--endpoints=ftp://a", "is not like http://"],
  ["--cacert=/missing.crt", "cannot use the CA certificate /missing.crt"],
])("%s is refused in one line", async (flag, message) => {
  const { code, stderr } = await runQuorate(["grpc-proxy", "start", flag]);
  expect(stderr.trimEnd().split("\n")).toEqual([expect.stringContaining(message)]);
  expect(code).toBe(1);
});
