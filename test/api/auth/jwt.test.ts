import { createPrivateKey, generateKeyPairSync } from "node:crypto";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { SignJWT, UnsecuredJWT, decodeJwt } from "jose";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { readAuthToken } from "../../../src/cli/auth-token.ts";
import { sharedCluster } from "../../support/cluster.ts";
import {
  BAD_TOKEN,
  CHEAP_HASHES,
  DENIED,
  Visitor,
  logIn,
  outcome,
  secure,
} from "../../auth/rig.ts";

const folder = mkdtempSync(join(tmpdir(), "quorate-jwt-"));
afterAll(() => rmSync(folder, { recursive: true }));

function writeKeys(name: string, { privateKey, publicKey }, type = "pkcs8") {
  const files = { priv: join(folder, `${name}.key`), pub: join(folder, `${name}.pub`) };
  writeFileSync(files.priv, privateKey.export({ type, format: "pem" }));
  writeFileSync(files.pub, publicKey.export({ type: "spki", format: "pem" }));
  return files;
}

const rsa = writeKeys("rsa", generateKeyPairSync("rsa", { modulusLength: 2048 }), "pkcs1");
const small = writeKeys("small", generateKeyPairSync("rsa", { modulusLength: 1024 }));
const ec = writeKeys("ec", generateKeyPairSync("ec", { namedCurve: "P-256" }), "sec1");
const ed = writeKeys("ed", generateKeyPairSync("ed25519"));

describe("--auth-token", () => {
  const login = { name: "zoë", loginRevision: 7 };

  test.each([
    `jwt,sign-method=RS256,priv-key=${rsa.priv},pub-key=${rsa.pub}`,
    `JWT, sign-method=ps512, priv-key=${rsa.priv}, ttl=1h`,
    `jwt,sign-method=ES256,priv-key=${ec.priv}`,
    `jwt,sign-method=EdDSA,priv-key=${ed.priv}`,
    `jwt,sign-method=HS256,priv-key=${ed.priv}`,
  ])("signs and verifies: %#", async (value) => {
    const jwt = (await readAuthToken(value))!;
    expect((await jwt.verify(await jwt.sign(login)))?.login).toEqual(login);
  });

  test("a public key alone accepts tokens, and issues none", async () => {
    const signer = (await readAuthToken(`jwt,sign-method=ES256,priv-key=${ec.priv}`))!;
    const jwt = (await readAuthToken(`jwt,sign-method=ES256,pub-key=${ec.pub}`))!;
    expect((await jwt.verify(await signer.sign(login)))?.login).toEqual(login);
    await expect(jwt.sign(login)).rejects.toThrow("verify-only key");
  });

  test.each([
    ["neither", "fancy"],
    ["sign-method must be", `jwt,priv-key=${rsa.priv}`],
    ["sign-method must be", `jwt,sign-method=none,priv-key=${rsa.priv}`],
    ["is not one of", `jwt,sign-method=RS256,key=${rsa.priv}`],
    ["ttl must be", `jwt,sign-method=RS256,priv-key=${rsa.priv},ttl=5`],
    ["needs priv-key, pub-key or both", "jwt,sign-method=RS256"],
    ["needs a secret", `jwt,sign-method=HS256,pub-key=${rsa.pub}`],
    ["cannot read a key", `jwt,sign-method=RS256,priv-key=${rsa.pub}`],
    ["is not the public key", `jwt,sign-method=RS256,priv-key=${rsa.priv},pub-key=${small.pub}`],
    ["does not suit RS256", `jwt,sign-method=RS256,priv-key=${ec.priv}`],
    ["does not suit RS256", `jwt,sign-method=RS256,pub-key=${small.pub}`],
    ["does not suit ES384", `jwt,sign-method=ES384,pub-key=${ec.pub}`],
  ])("refuses with: %s", async (message, value) => {
    await expect(readAuthToken(value)).rejects.toThrow(message);
  });
});

describe("a cluster that gives JWTs", () => {
  const flags = [CHEAP_HASHES, `--auth-token=jwt,sign-method=RS256,priv-key=${rsa.priv},ttl=10m`];
  const cluster = sharedCluster({ size: 2, flags });
  const read = (token: string) =>
    outcome(new Visitor(cluster.rpc(cluster.members[1]), token).get("/a"));
  const key = createPrivateKey(readFileSync(rsa.priv));
  const sign = (claims: object, alg = "RS256", secret: Parameters<SignJWT["sign"]>[0] = key) =>
    new SignJWT({ ...claims }).setProtectedHeader({ alg }).sign(secret);
  let root: Visitor;
  beforeAll(async () => {
    root = await secure(cluster.rpc());
    await root.addUser("ann", "/");
  });

  test("has etcd's claims, and honours them on every member", async () => {
    const { token } = await logIn(cluster.rpc(), "ann");
    const { username, revision, exp } = decodeJwt(token!);
    expect([username, BigInt(revision as number)]).toEqual([
      "ann",
      (await root.call("AuthStatus")).authRevision,
    ]);
    expect(exp! - Date.now() / 1000).toBeGreaterThan(400);
    expect(await read(token!)).toBe("ok");
    expect(await outcome(new Visitor(cluster.rpc(), token).call("UserList"))).toBe(DENIED);
  });

  test("refuses what it did not sign, or what lacks a claim", async () => {
    const { token } = await logIn(cluster.rpc(), "ann");
    const claims = decodeJwt(token!);
    const [header, , signature] = token!.split(".");
    const asRoot = Buffer.from(JSON.stringify({ ...claims, username: "root" })).toString(
      "base64url",
    );
    const bad = [
      `${header}.${asRoot}.${signature}`,
      new UnsecuredJWT(claims).encode(),
      await sign(claims, "HS256", readFileSync(rsa.pub)),
      await sign({ ...claims, exp: undefined }),
      await sign({ ...claims, revision: 0 }),
      await sign({ ...claims, username: 1 }),
      `${header}.!.!`,
      "junk",
    ];
    expect(await read(await sign(claims))).toBe("ok");
    expect(await Promise.all(bad.map(read))).toEqual(bad.map(() => BAD_TOKEN));
  });

  test("a token that was accepted still expires", async () => {
    const claims = decodeJwt((await logIn(cluster.rpc(), "ann")).token!);
    let token: string;
    do token = await sign({ ...claims, exp: Math.ceil(Date.now() / 1000) + 1 });
    while ((await read(token)) !== "ok");
    await expect.poll(() => read(token)).toBe(BAD_TOKEN);
  });

  test("any change ends a token's use for keys, and a new password ends it wholly", async () => {
    const ann = await logIn(cluster.rpc(), "ann");
    const watch = await ann.watch({ key: Buffer.from("/w") });
    await root.call("RoleAdd", { name: "unrelated" });
    expect(await outcome(ann.get("/a"))).toBe("etcdserver: revision of auth store is old");
    await (await logIn(cluster.rpc(), "ann")).put("/w");
    expect((await watch.next()).events).toHaveLength(1);
    expect(await outcome(ann.call("Status"))).toBe("ok");
    await root.call("UserChangePassword", { name: "ann", password: "new" });
    expect(await outcome(ann.call("Status"))).toBe(BAD_TOKEN);
  });
});
