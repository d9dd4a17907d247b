// JSON Web Tokens with etcd's claims. Only a member that is set to use them loads this file.
import type { KeyObject } from "node:crypto";
import { SignJWT, errors, jwtVerify } from "jose";
import { Code, EtcdError } from "../wire/errors.ts";
import type { Login } from "./caller.ts";

export interface JwtSettings {
  readonly method: string;
  /** Without it, tokens are accepted but none is issued. */
  readonly signingKey: KeyObject | undefined;
  readonly verifyingKey: KeyObject;
  readonly ttlMs: number;
}

export interface Claims {
  readonly login: Login;
  /** On the wall clock, since it has to mean the same on every machine. */
  readonly expiresAtMs: number;
}

export class Jwt {
  readonly #settings: JwtSettings;

  constructor(settings: JwtSettings) {
    this.#settings = settings;
  }

  async sign({ name, loginRevision }: Login): Promise<string> {
    const { method, signingKey, ttlMs } = this.#settings;
    if (signingKey === undefined) {
      throw new EtcdError(Code.Unknown, "auth: token signing attempted with verify-only key");
    }
    return new SignJWT({ username: name, revision: loginRevision })
      .setProtectedHeader({ alg: method, typ: "JWT" })
      .setExpirationTime(Math.ceil((Date.now() + ttlMs) / 1000))
      .sign(signingKey);
  }

  async verify(token: string): Promise<Claims | undefined> {
    const { method, verifyingKey } = this.#settings;
    try {
      const { payload } = await jwtVerify(token, verifyingKey, { algorithms: [method] });
      const { username: name, revision, exp } = payload;
      if (typeof name !== "string" || !isRevision(revision) || exp === undefined) return undefined;
      return { login: { name, loginRevision: revision }, expiresAtMs: exp * 1000 };
    } catch (error) {
      if (error instanceof errors.JOSEError) return undefined;
      throw error;
    }
  }
}

const isRevision = (value: unknown): value is number =>
  typeof value === "number" && Number.isSafeInteger(value) && value > 0;
