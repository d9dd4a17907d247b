import { isEtcdError } from "../wire/errors.ts";
import { codecs } from "../wire/schema.ts";

export interface Credentials {
  readonly username: string;
  readonly password: string;
}

/** Whom calls are made as. */
export interface Identity {
  /** Undefined for a caller with no name, and while the cluster has auth off. */
  token(): string | undefined | Promise<string | undefined>;
  /** The cluster turned this token down. Tells whether `token` may now give a better one. */
  discard(token: string | undefined): boolean;
}

export function fixedIdentity(token: string | undefined): Identity {
  return { token: () => token, discard: () => false };
}

/** Logs in when first needed, and again after a token is turned down. Callers share each login. */
export class Login implements Identity {
  readonly #request: Buffer;
  readonly #authenticate: (request: Buffer) => Promise<Buffer>;
  #current: { readonly token: string | undefined } | undefined;
  #pending: Promise<string | undefined> | undefined;

  constructor(credentials: Credentials, authenticate: (request: Buffer) => Promise<Buffer>) {
    const { username: name, password } = credentials;
    this.#request = codecs.AuthenticateRequest.encode({ name, password });
    this.#authenticate = authenticate;
  }

  token(): string | undefined | Promise<string | undefined> {
    return this.#current ? this.#current.token : (this.#pending ??= this.#logIn());
  }

  discard(token: string | undefined): boolean {
    if (this.#current?.token === token) this.#current = undefined;
    return true;
  }

  async #logIn(): Promise<string | undefined> {
    try {
      const { token } = codecs.AuthenticateResponse.decode(await this.#authenticate(this.#request));
      this.#current = { token };
    } catch (error) {
      if (!isEtcdError(error, "authNotEnabled")) throw error;
      this.#current = { token: undefined };
    } finally {
      this.#pending = undefined;
    }
    return this.#current.token;
  }
}
