import { beforeAll, describe, expect, test } from "vitest";
import { gatewayPaths } from "../../../src/transport/gateway/paths.ts";
import { AlarmAction, AlarmType } from "../../../src/wire/messages.ts";
import { methods } from "../../../src/wire/schema.ts";
import type { MethodName } from "../../../src/wire/schema.ts";
import { sharedCluster } from "../../support/cluster.ts";
import { bytes } from "../../support/rpc.ts";
import { BAD_TOKEN, CHEAP_HASHES, DENIED, NO_USER, Visitor } from "../../auth/rig.ts";
import { logIn, outcome, passwordOf, prefix, secure, textOf } from "../../auth/rig.ts";
import type { Request } from "../../auth/rig.ts";

const cluster = sharedCluster({ size: 1, flags: [CHEAP_HASHES] });

// Each may do all that those before it may. `owner` has /own/, and `stranger` has other keys.
const CALLERS = ["nobody", "forger", "stranger", "owner", "root"] as const;
type Who = (typeof CALLERS)[number];

/** The least caller that is let in, the request, and what comes of it then if not "ok". */
type Row<Name extends MethodName> = [least: Who, request: Request<Name>, result?: string];

const key = bytes("/own/key");
const LEASE = 7;
const leader = { name: bytes("/own/vote"), key: bytes("/own/vote/none"), rev: 1 };
const NO_MEMBER = "etcdserver: member not found";
const NO_SUCH_USER = "etcdserver: user name not found";
const NO_SUCH_ROLE = "etcdserver: role name not found";

const table: { [Name in MethodName]: Row<Name>[] } = {
  Range: [
    ["owner", prefix("/own/")],
    ["root", { key, rangeEnd: bytes("\0"), countOnly: true }],
  ],
  RangeStream: [["owner", prefix("/own/")]],
  Put: [
    ["owner", { key }],
    [
      "root",
      { key: bytes("/other/key"), lease: LEASE, ignoreValue: true },
      "etcdserver: key not found",
    ],
  ],
  DeleteRange: [["owner", { key }]],
  Txn: [
    ["stranger", {}],
    ["owner", { compare: [{ key }] }],
    ["owner", { failure: [{ requestTxn: { failure: [{ requestPut: { key } }] } }] }],
  ],
  Compact: [
    ["root", { revision: 1e9 }, "etcdserver: mvcc: required revision is a future revision"],
  ],
  Watch: [
    ["owner", { createRequest: prefix("/own/") }],
    ["root", { createRequest: { rangeEnd: bytes("\0") } }],
  ],
  LeaseGrant: [["stranger", { TTL: 600 }]],
  LeaseRevoke: [["owner", { ID: LEASE }]],
  LeaseKeepAlive: [["owner", { ID: LEASE }]],
  LeaseTimeToLive: [
    ["stranger", { ID: LEASE }],
    ["owner", { ID: LEASE, keys: true }],
  ],
  LeaseLeases: [["owner", {}]],
  Lock: [["owner", { name: bytes("/own/lock"), lease: LEASE }]],
  Unlock: [["owner", { key }]],
  Campaign: [["owner", { name: leader.name, lease: LEASE }]],
  Proclaim: [["owner", { leader }, "election: not leader"]],
  Resign: [["owner", { leader }]],
  Leader: [["owner", { name: bytes("/own/led") }]],
  Observe: [["owner", { name: bytes("/own/led") }]],
  MemberList: [["stranger", {}]],
  MemberAdd: [["root", { peerURLs: [] }, "etcdserver: given member URLs are invalid"]],
  MemberRemove: [["root", { ID: 1 }, NO_MEMBER]],
  MemberUpdate: [["root", { ID: 1 }, "etcdserver: given member URLs are invalid"]],
  MemberPromote: [["root", { ID: 1 }, NO_MEMBER]],
  Alarm: [
    ["stranger", { action: AlarmAction.GET }],
    ["root", { action: AlarmAction.DEACTIVATE, alarm: AlarmType.NOSPACE }],
  ],
  Status: [["stranger", {}]],
  Defragment: [["root", {}]],
  Hash: [["root", {}]],
  HashKV: [["root", {}]],
  Snapshot: [["root", {}]],
  MoveLeader: [["root", { targetID: 1 }, "etcdserver: bad leader transferee"]],
  Downgrade: [
    [
      "root",
      {},
      "quorate cannot be downgraded to an etcd release; restore a backup into etcd instead",
    ],
  ],
  AuthEnable: [["root", {}]],
  AuthDisable: [["root", {}]],
  AuthStatus: [["nobody", {}]],
  Authenticate: [["nobody", { name: "owner", password: passwordOf("owner") }]],
  UserAdd: [["root", { name: "owner" }, "etcdserver: user name already exists"]],
  UserGet: [
    ["owner", { name: "owner" }],
    ["root", { name: "absent" }, NO_SUCH_USER],
  ],
  UserList: [["root", {}]],
  UserDelete: [["root", { name: "absent" }, NO_SUCH_USER]],
  UserChangePassword: [["root", { name: "owner", password: passwordOf("owner") }]],
  UserGrantRole: [["root", { user: "owner", role: "owner" }]],
  UserRevokeRole: [["root", { name: "absent" }, NO_SUCH_USER]],
  RoleAdd: [["root", { name: "" }, "etcdserver: role name is empty"]],
  RoleGet: [
    ["owner", { role: "owner" }],
    ["root", { role: "absent" }, NO_SUCH_ROLE],
  ],
  RoleList: [["root", {}]],
  RoleDelete: [["root", { role: "absent" }, NO_SUCH_ROLE]],
  RoleGrantPermission: [["root", { name: "owner", perm: { permType: 2, ...prefix("/own/") } }]],
  RoleRevokePermission: [["root", { role: "absent" }, NO_SUCH_ROLE]],
};

beforeAll(async () => {
  const root = await secure(cluster.rpc());
  await root.addUser("owner", "/own/");
  await root.addUser("stranger", "/other/");
  await root.put("/own/led/1");
});

/** Undoes what the row before may have done. */
async function reset() {
  await outcome(cluster.rpc().call("AuthEnable", {}));
  const root = await logIn(cluster.rpc(), "root");
  await outcome(root.call("LeaseGrant", { ID: LEASE, TTL: 600 }));
  await root.call("Put", { key: bytes("/own/leased"), lease: LEASE });
}

async function visitor(who: Who) {
  if (who === "nobody") return new Visitor(cluster.rpc());
  if (who === "forger") return new Visitor(cluster.rpc(), "A".repeat(32));
  return logIn(cluster.rpc(), who);
}

async function askGateway({ token }: Visitor, path: string, request: object) {
  const body = JSON.stringify(request, (_, value) =>
    value?.type === "Buffer" ? Buffer.from(value.data).toString("base64") : value,
  );
  const headers = token === undefined ? {} : { Authorization: token };
  const response = await fetch(`${cluster.endpoints[0]}/v3/${path}`, {
    method: "POST",
    headers,
    body,
  });
  let text = "";
  for await (const chunk of response.body!) {
    if ((text += Buffer.from(chunk).toString()).includes("\n")) break;
  }
  const { error, result } = JSON.parse(text.split("\n")[0]!);
  if (error !== undefined) throw new Error(error.message ?? error);
  if (result?.canceled) throw new Error(textOf(result.cancel_reason));
}

async function check(name: MethodName, ask: (as: Visitor, request: never) => Promise<unknown>) {
  for (const [least, request, result = "ok"] of table[name]) {
    const [expected, seen] = [{}, {}];
    // Those who must be refused come first, and leave nothing to undo.
    await reset();
    for (const who of CALLERS) {
      if (CALLERS.indexOf(who) > CALLERS.indexOf(least)) await reset();
      const refusal = who === "nobody" ? NO_USER : who === "forger" ? BAD_TOKEN : DENIED;
      expected[who] = CALLERS.indexOf(who) < CALLERS.indexOf(least) ? refusal : result;
      seen[who] = await outcome(ask(await visitor(who), request as never));
    }
    expect(seen).toEqual(expected);
  }
}

test("the table has a row for every method in proto/", () => {
  const covered = Object.entries(table).filter(([, rows]) => rows.length > 0);
  expect(covered.map(([name]) => name).sort()).toEqual(Object.keys(methods).sort());
});

describe.each(Object.keys(table) as MethodName[])("%s", (name) => {
  test("over gRPC", () => check(name, (as, request) => as.ask(name, request)));
  for (const path of gatewayPaths[name]) {
    test(`at /v3/${path}`, () => check(name, (as, request) => askGateway(as, path, request)));
  }
});

test.each(["health", "livez", "readyz", "version", "metrics"])(
  "/%s needs no login",
  async (path) => {
    await reset();
    expect((await fetch(`${cluster.endpoints[0]}/${path}`)).status).toBe(200);
  },
);

test("what a client calls itself does not get it the member list", async () => {
  await reset();
  const request = { method: "POST", headers: { "User-Agent": "Patroni/3.0.2" }, body: "{}" };
  const reply = await fetch(`${cluster.endpoints[0]}/v3/cluster/member/list`, request);
  expect(await reply.json()).toMatchObject({ message: NO_USER });
});
