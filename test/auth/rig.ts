import { PermissionType } from "../../src/wire/messages.ts";
import type { Methods } from "../../src/wire/messages.ts";
import { methods } from "../../src/wire/schema.ts";
import type { Draft, MethodName } from "../../src/wire/schema.ts";
import type { TestCluster } from "../support/cluster.ts";
import { bytes } from "../support/rpc.ts";
import type { Rpc } from "../support/rpc.ts";

export type Request<Name extends MethodName> = Draft<Methods[Name]["request"]>;

export const CHEAP_HASHES = "--bcrypt-cost=4";

export const NO_USER = "etcdserver: user name is empty";
export const BAD_TOKEN = "etcdserver: invalid auth token";
export const DENIED = "etcdserver: permission denied";
export const BAD_LOGIN = "etcdserver: authentication failed, invalid user ID or password";

export const passwordOf = (name: string) => `${name}'s secret`;

/** The keys that start with `start`. */
export const prefix = (start: string) => ({
  key: bytes(start),
  rangeEnd: bytes(start.slice(0, -1) + String.fromCharCode(start.at(-1)!.charCodeAt(0) + 1)),
});

/** "ok", or the text of the error. */
export const outcome = (call: Promise<unknown>): Promise<string> =>
  call.then(
    () => "ok",
    (error) => error.details ?? error.message,
  );

/** Calls to one member that all carry the same token, if any. */
export class Visitor {
  readonly rpc: Rpc;
  readonly token: string | undefined;

  constructor(rpc: Rpc, token?: string) {
    this.rpc = rpc;
    this.token = token;
  }

  private get options() {
    return this.token === undefined ? {} : { metadata: { token: this.token } };
  }

  at(rpc: Rpc) {
    return new Visitor(rpc, this.token);
  }

  call<Name extends MethodName>(name: Name, request: Request<Name> = {} as Request<Name>) {
    return this.rpc.call(name, request, this.options);
  }

  stream<Name extends MethodName>(name: Name) {
    return this.rpc.stream(name, this.options);
  }

  /** The first response of any method. A refused watch counts as an error. */
  async ask<Name extends MethodName>(name: Name, request: Request<Name>) {
    if (!methods[name].responseStream) return this.call(name, request);
    const stream = this.stream(name);
    stream.send(request);
    const response = await stream.next().finally(stream.cancel);
    if ("cancelReason" in response && response.canceled)
      throw new Error(textOf(response.cancelReason));
    return response;
  }

  put(key: string, value: string | Buffer = "") {
    return this.call("Put", { key: bytes(key), value: Buffer.from(value) });
  }

  get(key: string, more: Request<"Range"> = {}) {
    return this.call("Range", { key: bytes(key), ...more });
  }

  /** Resolves once the watch is created. */
  async watch(createRequest: NonNullable<Request<"Watch">["createRequest"]>) {
    const stream = this.stream("Watch");
    stream.send({ createRequest });
    const { canceled, cancelReason } = await stream.next();
    if (canceled) throw new Error(textOf(cancelReason));
    return stream;
  }

  /** Adds a user, with a role of the same name that may read and write under the prefixes. */
  async addUser(name: string, ...prefixes: string[]) {
    await this.call("UserAdd", { name, password: passwordOf(name) });
    await this.call("RoleAdd", { name });
    await this.call("UserGrantRole", { user: name, role: name });
    for (const each of prefixes) await this.grant(name, each);
  }

  grant(role: string, start: string, permType = PermissionType.READWRITE) {
    return this.call("RoleGrantPermission", { name: role, perm: { permType, ...prefix(start) } });
  }

  revoke(role: string, start: string) {
    return this.call("RoleRevokePermission", { role, ...prefix(start) });
  }
}

export const textOf = (cancelReason: string) => cancelReason.replace(/^.* desc = /, "");

export async function logIn(rpc: Rpc, name: string, password = passwordOf(name)) {
  return new Visitor(rpc, (await rpc.call("Authenticate", { name, password })).token);
}

/** Adds root, enables auth and logs in. */
export async function secure(rpc: Rpc) {
  await new Visitor(rpc).addUser("root");
  await rpc.call("AuthEnable", {});
  return logIn(rpc, "root");
}

/** The launcher cannot ask who leads, as it has no login. */
export async function leaderOf(cluster: TestCluster, user: Visitor) {
  for (;;) {
    for (const member of cluster.members) {
      const { leader, header } = await user.at(cluster.rpc(member)).call("Status");
      if (leader === header!.memberId) return member;
    }
  }
}
