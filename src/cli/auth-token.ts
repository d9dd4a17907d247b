// Reads --auth-token: `simple`, or `jwt,sign-method=RS256,priv-key=FILE,pub-key=FILE,ttl=5m`.
import { createPrivateKey, createPublicKey, createSecretKey } from "node:crypto";
import type { KeyObject } from "node:crypto";
import { readFileSync } from "node:fs";
import type { Jwt, JwtSettings } from "../auth/jwt.ts";
import { messageOf } from "../base/message-of.ts";
import { OperatorError } from "../base/operator-error.ts";
import { quote } from "./flags.ts";
import { duration, listOf, named, oneOf, text } from "./formats.ts";

const OPTIONS = ["sign-method", "priv-key", "pub-key", "ttl"];
const signMethods = oneOf(
  ...["RS", "PS", "ES", "HS"].flatMap((family) => [256, 384, 512].map((bits) => family + bits)),
  "EdDSA",
);

const complaint = (problem: string): OperatorError => new OperatorError(`--auth-token: ${problem}`);

/** Gives nothing for simple tokens. */
export async function readAuthToken(value: string): Promise<Jwt | undefined> {
  const [kind = "", ...rest] = value.split(",");
  if (/^simple$/i.test(value.trim())) return undefined;
  const pairs = listOf(named(text)).parse(rest.join());
  if (!/^jwt$/i.test(kind.trim()) || pairs === undefined) {
    throw complaint(`${quote(value)} is neither "simple" nor "jwt,name=value,…"`);
  }
  const options = new Map(pairs);
  const stray = pairs.find(([name]) => !OPTIONS.includes(name));
  if (stray !== undefined)
    throw complaint(`${quote(stray[0])} is not one of ${OPTIONS.join(", ")}`);
  if (options.size < pairs.length) throw complaint("an option is given twice");

  const method = signMethods.parse(options.get("sign-method") ?? "");
  if (method === undefined) throw complaint(`sign-method must be ${signMethods.expected}`);
  const ttlMs = duration.parse(options.get("ttl") ?? "5m");
  if (!ttlMs) throw complaint(`ttl must be ${duration.expected}`);
  const keys = readKeys(method, options.get("priv-key"), options.get("pub-key"));
  const { Jwt } = await import("../auth/jwt.ts");
  const jwt = new Jwt({ method, ttlMs, ...keys });
  await rehearse(jwt, method, keys.signingKey !== undefined);
  return jwt;
}

function readKeys(
  method: string,
  privateFile: string | undefined,
  publicFile: string | undefined,
): Pick<JwtSettings, "signingKey" | "verifyingKey"> {
  if (method.startsWith("HS")) {
    const secret = readKey(privateFile, createSecretKey);
    if (!secret?.symmetricKeySize) throw complaint(`${method} needs a secret in the file priv-key`);
    return { signingKey: secret, verifyingKey: secret };
  }
  const signingKey = readKey(privateFile, createPrivateKey);
  const verifyingKey = readKey(publicFile ?? privateFile, createPublicKey);
  if (verifyingKey === undefined) throw complaint(`${method} needs priv-key, pub-key or both`);
  if (signingKey !== undefined && !createPublicKey(signingKey).equals(verifyingKey)) {
    throw complaint(`${publicFile} is not the public key of ${privateFile}`);
  }
  return { signingKey, verifyingKey };
}

function readKey(
  file: string | undefined,
  parse: (bytes: Buffer) => KeyObject,
): KeyObject | undefined {
  try {
    return file === undefined ? undefined : parse(readFileSync(file));
  } catch (error) {
    throw complaint(`cannot read a key from ${file} (${messageOf(error)})`);
  }
}

/** A key of the wrong kind or size should stop the start, not the first login. */
async function rehearse(jwt: Jwt, method: string, canSign: boolean): Promise<void> {
  const unsigned = `${Buffer.from(JSON.stringify({ alg: method })).toString("base64url")}.e30.AA`;
  try {
    await jwt.verify(canSign ? await jwt.sign({ name: "", loginRevision: 1 }) : unsigned);
  } catch (error) {
    throw complaint(`the key does not suit ${method} (${messageOf(error)})`);
  }
}
