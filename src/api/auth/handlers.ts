// The Auth service. Who may call what is settled before these run (gate.ts).
import { ROOT, sortedNames, toGrant } from "../../auth/auth-store.ts";
import type { AuthStore } from "../../auth/auth-store.ts";
import { accountOf, checkRoleExists } from "../../auth/changes.ts";
import type { AuthChange } from "../../auth/changes.ts";
import { Passwords, isBcryptHash } from "../../auth/passwords.ts";
import { packToKeep } from "../../base/packing.ts";
import { CommandKind } from "../../member/entries.ts";
import { Code, EtcdError, etcdError, isEtcdError } from "../../wire/errors.ts";
import type { ResponseHeaderFields } from "../../wire/header.ts";
import { toKey } from "../../wire/keys.ts";
import { PermissionType } from "../../wire/messages.ts";
import type { AuthUserChangePasswordRequest, AuthenticateRequest } from "../../wire/messages.ts";
import type { ApiContext } from "../context.ts";
import { decoded, unary } from "../service.ts";
import type { Call, Handlers } from "../service.ts";
import type { Tokens } from "./tokens.ts";

/** How etcd shows the role that needs no grants. */
const EVERYTHING = { permType: PermissionType.READWRITE, rangeEnd: Buffer.of(0) };

/** Anyone may send a login, and hundreds may be waiting for a hash. */
const MAX_LOGIN_BYTES = 64 * 1024;

type Headed = { header: ResponseHeaderFields };

export function authHandlers(context: ApiContext, tokens: Tokens, bcryptCost: number): Handlers {
  const { member, maxRequestBytes } = context;
  const passwords = new Passwords(bcryptCost);
  const header = (): ResponseHeaderFields => member.headers.at(member.watchable.revision ?? 0);

  const show = <Fields>(view: (auth: AuthStore) => Fields): Promise<Fields & Headed> =>
    member.look("linearizable", ({ auth }) => ({ header: header(), ...view(auth) }));

  const change = async (call: Call, asked: AuthChange): Promise<Headed> => {
    const request = packToKeep(asked);
    if (request.length > maxRequestBytes) throw etcdError("requestTooLarge");
    await member.propose(CommandKind.ChangeAuth, request, call.caller);
    return { header: header() };
  };

  /** The hash is made here, so that the password never enters the log. */
  const hashOf = async (request: AuthUserChangePasswordRequest): Promise<string> => {
    const { password, hashedPassword } = request;
    if (password !== "" || hashedPassword === "") return passwords.hash(password);
    const hash = Buffer.from(hashedPassword, "base64").toString();
    if (isBcryptHash(hash)) return hash;
    throw new EtcdError(
      Code.InvalidArgument,
      "auth: hashedPassword is not a bcrypt hash in base64",
    );
  };

  const logIn = async ({ name, password }: AuthenticateRequest): Promise<string> => {
    const { account, loginRevision } = await show((auth) => {
      if (!auth.isEnabled) throw etcdError("authNotEnabled");
      return { account: auth.users.get(name), loginRevision: auth.revision };
    });
    const isRight = await passwords.matches(password, account?.passwordHash ?? "");
    if (!isRight) throw etcdError("authFailed");
    try {
      return await tokens.issue({ name, loginRevision });
    } catch (error) {
      // The password was set anew while it was being checked, perhaps to the same one.
      if (isEtcdError(error, "invalidAuthToken")) return logIn({ name, password });
      throw error;
    }
  };

  const authenticate = decoded("Authenticate", async (request) => ({
    token: await logIn(request),
    header: header(),
  }));

  return {
    AuthEnable: decoded("AuthEnable", (_, call) => change(call, { kind: "enable" })),
    AuthDisable: decoded("AuthDisable", (_, call) => change(call, { kind: "disable" })),
    AuthStatus: decoded("AuthStatus", () =>
      show(({ isEnabled, revision }) => ({ enabled: isEnabled, authRevision: revision })),
    ),
    Authenticate: unary((request, call) => {
      if (request.length > MAX_LOGIN_BYTES) throw etcdError("requestTooLarge");
      return authenticate.answer(request, call);
    }),

    UserAdd: decoded("UserAdd", async (request, call) => {
      const noPassword = request.options?.noPassword ?? false;
      const passwordHash = noPassword ? "" : await hashOf(request);
      return change(call, { kind: "addUser", user: request.name, passwordHash, noPassword });
    }),
    UserGet: decoded("UserGet", ({ name }) =>
      show((auth) => ({ roles: accountOf(auth, name).roles })),
    ),
    UserList: decoded("UserList", () =>
      show(({ users }) => ({ users: sortedNames(users.rows.keys()) })),
    ),
    UserDelete: decoded("UserDelete", ({ name }, call) =>
      change(call, { kind: "deleteUser", user: name }),
    ),
    UserChangePassword: decoded("UserChangePassword", async (request, call) => {
      // An empty request takes the password away, rather than letting anyone in.
      const isGiven = request.password !== "" || request.hashedPassword !== "";
      const passwordHash = isGiven ? await hashOf(request) : "";
      return change(call, { kind: "changePassword", user: request.name, passwordHash });
    }),
    UserGrantRole: decoded("UserGrantRole", ({ user, role }, call) =>
      change(call, { kind: "grantRole", user, role }),
    ),
    UserRevokeRole: decoded("UserRevokeRole", ({ name, role }, call) =>
      change(call, { kind: "revokeRole", user: name, role }),
    ),

    RoleAdd: decoded("RoleAdd", ({ name }, call) => change(call, { kind: "addRole", role: name })),
    RoleGet: decoded("RoleGet", ({ role }) =>
      show((auth) => {
        checkRoleExists(auth, role);
        return { perm: role === ROOT ? [EVERYTHING] : auth.permissionsOf(role) };
      }),
    ),
    RoleList: decoded("RoleList", () => show(({ roles }) => ({ roles: sortedNames(roles.names) }))),
    RoleDelete: decoded("RoleDelete", ({ role }, call) =>
      change(call, { kind: "deleteRole", role }),
    ),
    RoleGrantPermission: decoded("RoleGrantPermission", ({ name, perm }, call) => {
      if (perm === null) throw etcdError("permissionNotGiven");
      return change(call, { kind: "grantPermission", role: name, grant: toGrant(perm) });
    }),
    RoleRevokePermission: decoded("RoleRevokePermission", ({ role, key, rangeEnd }, call) => {
      const range = { key: toKey(key), rangeEnd: toKey(rangeEnd) };
      return change(call, { kind: "revokePermission", role, range });
    }),
  };
}
