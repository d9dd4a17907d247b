// The two kinds of token that a login can give.
import { createHash, randomBytes } from "node:crypto";
import type { AuthStore } from "../../auth/auth-store.ts";
import type { Login } from "../../auth/caller.ts";
import type { Jwt } from "../../auth/jwt.ts";
import { packToKeep } from "../../base/packing.ts";
import type { SessionRequest } from "../../member/auth-commands.ts";
import { CommandKind } from "../../member/entries.ts";
import type { Member } from "../../member/member.ts";
import { etcdError } from "../../wire/errors.ts";

/** What a genuine token stands for. It is worth keeping, as it saves verifying the token again. */
export interface Ticket {
  readonly login: Login;
  /** A JWT serves for keys only until the next change to users or roles, as in etcd. */
  readonly endsWithRevision: boolean;
  /** Tells whether it is still in time. */
  use(auth: AuthStore): boolean;
}

export interface Tokens {
  /** Fails with "invalid auth token" if the password has changed since it was checked. */
  issue(login: Login): Promise<string>;
  verify(token: string): Promise<Ticket | undefined>;
}

const TOKEN_BYTES = 24;

const digestOf = (token: string): string => createHash("sha256").update(token).digest("base64url");

/** A simple token is a random text that names a session (auth/sessions.ts). */
export function simpleTokens(member: Member, ttlMs: number): Tokens {
  const use = (auth: AuthStore, digest: string): boolean => {
    const session = auth.sessions.get(digest);
    if (session === undefined || !auth.honours(session)) return false;
    if (auth.sessions.noteUse(session)) {
      member.replica.proposeAndForget(CommandKind.RenewSession, Buffer.from(digest));
    }
    return true;
  };
  return {
    async issue(login) {
      const token = randomBytes(TOKEN_BYTES).toString("base64url");
      const request: SessionRequest = [digestOf(token), ttlMs];
      await member.propose(CommandKind.OpenSession, packToKeep(request), login);
      return token;
    },
    async verify(token) {
      const digest = digestOf(token);
      const session = await member.look("serializable", ({ auth }) => auth.sessions.get(digest));
      return (
        session && { login: session, endsWithRevision: false, use: (auth) => use(auth, digest) }
      );
    },
  };
}

export function jwtTokens(member: Member, jwt: Jwt): Tokens {
  return {
    async issue(login) {
      const loginRevision = await member.look("linearizable", ({ auth }) => {
        if (!auth.honours(login)) throw etcdError("invalidAuthToken");
        return auth.revision;
      });
      return jwt.sign({ name: login.name, loginRevision });
    },
    async verify(token) {
      const claims = await jwt.verify(token);
      if (claims === undefined) return undefined;
      const { login, expiresAtMs } = claims;
      return { login, endsWithRevision: true, use: () => Date.now() < expiresAtMs };
    },
  };
}
