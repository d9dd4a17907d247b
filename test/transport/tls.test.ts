import { once } from "node:events";
import { copyFileSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { request } from "node:https";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { connect } from "node:tls";
import { credentials } from "@grpc/grpc-js";
import { afterAll, describe, expect, test } from "vitest";
import { decoded } from "../../src/api/service.ts";
import { OperatorError } from "../../src/base/operator-error.ts";
import { PeerError } from "../../src/member/peer-network.ts";
import type { TlsOptions } from "../../src/transport/tls/options.ts";
import { codecs } from "../../src/wire/schema.ts";
import { createAuthority } from "../support/certificates.ts";
import type { Issued } from "../support/certificates.ts";
import { collect, link, startPeer } from "./peer-rig.ts";
import { anyPort, bytes, eventually, grpcClient, startServer, untilHungUp } from "./rig.ts";

const folder = mkdtempSync(join(tmpdir(), "quorate-tls-"));
afterAll(() => rmSync(folder, { recursive: true }));

const ca = await createAuthority(folder);
const server = await ca.issue("server");
const alice = await ca.issue("alice");
const expired = await ca.issue("expired", { expired: true });
const stranger = await (await createAuthority(folder, "other")).issue("stranger");
const mutual = { ...server, trustedCaFile: ca.caFile, clientCertAuth: true };
const securePort = new URL("https://localhost:0");

const Status = decoded("Status", (_, call) => ({ version: call.commonName() ?? "nobody" }));
const startSecure = (tls: TlsOptions, options = {}) =>
  startServer({ urls: [securePort], handlers: { Status }, tls, ...options });

function pems(own?: Issued) {
  const [cert, key] = own ? [own.certFile, own.keyFile].map((file) => readFileSync(file)) : [];
  return { ca: readFileSync(ca.caFile), cert, key };
}

function secureClient(url: URL, own?: Issued) {
  const { ca, cert, key } = pems(own);
  const client = grpcClient(url, credentials.createSsl(ca, key, cert));
  return { whoAmI: async () => codecs.StatusResponse.decode(await client.ask("Status")).version };
}

async function postStatus(url: URL, own?: Issued) {
  const options = { ...pems(own), method: "POST", ALPNProtocols: ["h2", "http/1.1"], agent: false };
  const [reply] = await once(
    request(new URL("/v3/maintenance/status", url), options).end(),
    "response",
  );
  return { status: reply.statusCode, ...JSON.parse((await reply.toArray()).join("")) };
}

async function handshake(url: URL, options = {}) {
  const socket = connect(Number(url.port), "127.0.0.1", { ...pems(), ...options });
  await once(socket, "secureConnect");
  const agreed = { name: socket.getPeerCertificate().subject.CN, cipher: socket.getCipher().name };
  socket.destroy();
  return agreed;
}

describe("the client port", () => {
  test("serves gRPC and HTTP, and asks for no certificate unless it has a CA", async () => {
    const { url, log } = await startSecure(server);
    expect(await secureClient(url, alice).whoAmI()).toBe("nobody");
    expect(await postStatus(url)).toEqual({ status: 200, version: "nobody" });
    expect(log).toEqual([]);
  });

  test("serves any host name, whatever is listed for plain text", async () => {
    const { url } = await startSecure(server, { webAccess: { origins: [], hosts: ["other"] } });
    expect((await postStatus(url)).status).toBe(200);
  });

  test("names the caller only over gRPC, and only with client-cert-auth", async () => {
    const { url } = await startSecure(mutual);
    expect(await secureClient(url, alice).whoAmI()).toBe("alice");
    expect(await postStatus(url, alice)).toEqual({ status: 200, version: "nobody" });
    const unnamed = await startSecure({ ...mutual, clientCertAuth: false });
    expect(await secureClient(unnamed.url, alice).whoAmI()).toBe("nobody");
    await expect(postStatus(unnamed.url)).rejects.toThrow();
  });

  test("refuses a second handshake, in which the certificate could change", async () => {
    const { url } = await startSecure(mutual);
    const options = { ...pems(alice), maxVersion: "TLSv1.2", ALPNProtocols: ["h2"] } as const;
    const socket = connect(Number(url.port), "127.0.0.1", options).resume();
    await once(socket, "secureConnect");
    const outcome = await new Promise((resolve) =>
      socket.on("error", resolve).renegotiate({}, resolve),
    );
    socket.destroy();
    expect(outcome).toMatchObject({ code: "ERR_SSL_NO_RENEGOTIATION" });
  });

  test("keeps a named certificate out of the gateway while auth is on", async () => {
    const { url } = await startSecure(mutual, { isAuthEnabled: () => true });
    expect(await postStatus(url, alice)).toMatchObject({ status: 400, code: 3 });
    const nameless = await ca.issue("nameless", { commonName: "" });
    expect(await postStatus(url, nameless)).toMatchObject({ status: 200 });
  });

  test.each([
    [undefined, {}, "it showed no certificate"],
    [stranger, {}, "not trusted"],
    [expired, {}, "CERT_HAS_EXPIRED"],
    [alice, { allowedHostnames: ["db.example"] }, "not for an allowed host name"],
    [alice, { allowedCommonNames: ["bob"] }, "common name is not an allowed one"],
  ])("refuses a bad certificate, and logs why once (%#)", async (own, rules, reason) => {
    const { url, log } = await startSecure({ ...mutual, ...rules });
    await expect(secureClient(url, own).whoAmI()).rejects.toMatchObject({ code: 14 });
    await expect(postStatus(url, own)).rejects.toThrow();
    expect(log).toMatchObject([{ level: "warn", reason: expect.stringContaining(reason) }]);
  });

  test.each(["der", "pem"] as const)("follows a changing %s revocation list", async (format) => {
    const crlFile = await ca.revoke([], format);
    const { url, log } = await startSecure({ ...mutual, crlFile });
    expect(await secureClient(url, alice).whoAmI()).toBe("alice");
    await ca.revoke([expired, alice], format);
    await expect(postStatus(url, alice)).rejects.toThrow();
    expect(log.at(-1)?.reason).toContain("revoked");
    expect(await secureClient(url, server).whoAmI()).toBe("server");
  });

  test("takes up renewed files once they match, and keeps open connections", async () => {
    const own = await ca.issue("renewing", { commonName: "old" });
    const next = await ca.issue("next");
    const { url, log } = await startSecure({ ...mutual, ...own });
    const client = secureClient(url, alice);
    await client.whoAmI();
    copyFileSync(next.certFile, own.certFile);
    expect((await handshake(url, pems(alice))).name).toBe("old");
    expect(log).toMatchObject([{ level: "warn", reason: expect.stringContaining(own.keyFile) }]);
    copyFileSync(next.keyFile, own.keyFile);
    expect((await handshake(url, pems(alice))).name).toBe("next");
    expect(await client.whoAmI()).toBe("alice");
    expect(await secureClient(url, alice).whoAmI()).toBe("alice");
  });

  test("keeps to its versions, and to cipher suites by Go's names", async () => {
    const cipherSuites = [
      "TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305_SHA256",
      "TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305",
      "TLS_ECDHE_RSA_WITH_AES_256_CBC_SHA",
      "TLS_RSA_WITH_AES_128_GCM_SHA256",
    ];
    const { url } = await startSecure({ ...server, cipherSuites });
    const old = { maxVersion: "TLSv1.2" };
    expect((await handshake(url, old)).cipher).toBe("ECDHE-ECDSA-CHACHA20-POLY1305");
    expect((await handshake(url)).cipher).toMatch(/^TLS_/);
    await expect(
      handshake(url, { ...old, ciphers: "ECDHE-ECDSA-AES128-GCM-SHA256" }),
    ).rejects.toThrow();
    const modern = await startSecure({ ...server, minVersion: "TLS1.3" });
    await expect(handshake(modern.url, old)).rejects.toThrow();
    const dated = await startSecure({ ...server, maxVersion: "TLS1.2" });
    expect((await handshake(dated.url)).cipher).toMatch(/^ECDHE/);
  });

  test("closes an unfinished handshake, and explains plain text once", async () => {
    const { url, log } = await startSecure(server, { handshakeTimeoutMs: 500 });
    await Promise.all(["", "\x16\x03\x01"].map((start) => untilHungUp(url, bytes(start))));
    for (const start of ["GET / HTTP/1.1", "PRI * HTTP/2.0"]) await untilHungUp(url, bytes(start));
    expect(log).toMatchObject([
      { reason: "TLS handshake timeout" },
      { from: "127.0.0.1", reason: "it sent plain text to a TLS port; give it an https:// URL" },
    ]);
  });

  test("warns when a plain URL goes around its certificates", async () => {
    const { log } = await startSecure(mutual, { urls: [anyPort, securePort] });
    expect(log).toMatchObject([{ level: "warn", message: expect.stringContaining("not https") }]);
  });

  test("reads files that were saved with Windows line endings", async () => {
    const own = await ca.issue("windows");
    for (const file of [own.certFile, own.keyFile]) {
      writeFileSync(file, `\uFEFF${readFileSync(file, "utf8").replaceAll("\n", "\r\n")}`);
    }
    const { url } = await startSecure({ ...own });
    expect((await handshake(url)).name).toBe("windows");
  });

  const missing = join(folder, "missing");
  test.each([
    [{ certFile: missing }, `certificate ${missing}: ENOENT`],
    [{ certFile: server.keyFile }, `certificate ${server.keyFile}: it holds no PEM certificate`],
    [{ keyFile: server.certFile }, `key ${server.certFile}: it is not valid, plain PEM`],
    [{ keyFile: alice.keyFile }, `${server.certFile}: it does not match the key ${alice.keyFile}`],
    [{ keyFile: undefined }, `${server.certFile} needs a key file`],
    [{ certFile: undefined }, "name a certificate file and its key"],
    [expired, `${expired.certFile}: it expired on`],
    [{ trustedCaFile: server.keyFile }, `CA certificate ${server.keyFile}: it holds no PEM`],
    [{ trustedCaFile: undefined }, "without a trusted CA file"],
    [{ crlFile: ca.caFile }, `revocation list ${ca.caFile}: it is not a PEM or DER CRL`],
    [{ cipherSuites: ["TLS_RSA_WITH_RC4_128_SHA"] }, "TLS_RSA_WITH_RC4_128_SHA is unknown"],
    [{ minVersion: "TLS1.3", maxVersion: "TLS1.2" } as const, "is above the highest"],
  ])("does not open with bad settings, and says which (%#)", async (change, message) => {
    const opening = startSecure({ ...mutual, ...change });
    await expect(opening).rejects.toBeInstanceOf(OperatorError);
    await expect(opening).rejects.toThrow(message);
  });
});

describe("the peer port", () => {
  const startSecurePeer = (id: bigint, tls: TlsOptions = {}) =>
    startPeer(id, {
      listenUrls: [securePort],
      tls: { ...mutual, checkClientAddress: true, ...tls },
      warnAfterMs: 0,
    });

  test("links and fetches, dialling with a certificate of its own", async () => {
    const own = await ca.issue("dialler", { hosts: ["localhost"] });
    const a = await startSecurePeer(1n, {
      clientCertFile: own.certFile,
      clientKeyFile: own.keyFile,
    });
    const b = await startSecurePeer(2n, { allowedCommonNames: ["dialler"] });
    await link(a, b);
    b.network.send(1n, bytes("secret"));
    await eventually(() => expect(a.frames).toEqual([bytes("secret")]));
    const byAddress = [`https://127.0.0.1:${b.url.port}`];
    expect(await collect(a.network.fetch(byAddress, bytes("q")))).toEqual([bytes("q")]);
  });

  test("gives nothing to a member with no certificate, or the wrong one", async () => {
    const elsewhere = await ca.issue("elsewhere", { hosts: ["127.0.0.9"] });
    const b = await startSecurePeer(2n);
    for (const own of [{}, stranger, elsewhere]) {
      const tls = { trustedCaFile: ca.caFile, ...own };
      const a = await startPeer(1n, { tls, listenUrls: [], warnAfterMs: 0 });
      a.network.setPeers([b]);
      await eventually(() =>
        expect(a.log).toMatchObject([{ message: expect.stringContaining("peer is unreachable") }]),
      );
      await expect(collect(a.network.fetch(b.peerUrls, bytes("q")))).rejects.toThrow(PeerError);
    }
    expect(b.greetedBy).toEqual([]);
    expect(b.log).toHaveLength(3);
  });

  test("dials no listener that it cannot trust, since a link works both ways", async () => {
    const misnamed = await ca.issue("misnamed", { hosts: ["127.0.0.9"] });
    const listeners = [
      [await startSecurePeer(2n, stranger), "unable to verify"],
      [await startSecurePeer(2n, misnamed), "does not match"],
      [await startSecurePeer(2n, alice), "common name is not an allowed one"],
      [await startPeer(2n), "the URL is not https"],
    ] as const;
    for (const [b, reason] of listeners) {
      const a = await startSecurePeer(1n, { allowedCommonNames: ["server"] });
      a.network.setPeers([b]);
      await eventually(() => expect(a.log[0]?.reason).toContain(reason));
      expect(b.greetedBy).toEqual([]);
    }
  });

  test("closes an unfinished handshake", async () => {
    const b = await startPeer(2n, {
      listenUrls: [securePort],
      tls: mutual,
      handshakeTimeoutMs: 500,
    });
    await Promise.all(["", "\x16\x03\x01"].map((start) => untilHungUp(b.url, bytes(start))));
    expect(b.log).toMatchObject([{ reason: "TLS handshake timeout" }]);
  });

  test("warns when a plain URL goes around its CA", async () => {
    const { log } = await startPeer(1n, { tls: { ...server, trustedCaFile: ca.caFile } });
    expect(log).toMatchObject([{ level: "warn", message: expect.stringContaining("not https") }]);
  });

  test("does not open in plain text when certificates are required", async () => {
    await expect(startPeer(1n, { tls: mutual })).rejects.toThrow("would let anyone in");
  });
});
