import { expect } from "vitest";
import type { UnaryHandler } from "../../../src/api/service.ts";
import { DEFAULT_SIZES } from "../../../src/member/environment.ts";
import { SLICE } from "../../../src/mvcc/store.ts";
import { PermissionType } from "../../../src/wire/messages.ts";
import { type MethodName, methods } from "../../../src/wire/schema.ts";
import { DENIED, outcome, prefix, type Request } from "../../auth/rig.ts";
import type { Machine } from "../../simulation/machine.ts";
import { scenario } from "../../simulation/scenario.ts";
import { bytes } from "../../support/rpc.ts";

const LEASE = 7n;

/** A call from a client whose certificate names `user`. */
async function askAs<Name extends MethodName>(
  user: string,
  { run }: Machine,
  name: Name,
  request: Request<Name>,
) {
  const call = { metadata: () => undefined, commonName: () => user, onCancel: () => {} };
  return (run!.handlers![name] as UnaryHandler).answer(methods[name].request.encode(request), call);
}

scenario(
  "a lease's keys are judged as they were read, though they change while the answer is built",
  { ...DEFAULT_SIZES, seeds: 1 },
  async (cluster, leader, follower) => {
    const putMany = (start: string, count: number, lease: bigint) =>
      Promise.all(
        Array.from({ length: count / 128 }, (_, txn) =>
          cluster.ask(leader, "Txn", {
            success: Array.from({ length: 128 }, (_, i) => ({
              requestPut: { key: bytes(`${start}${txn}/${i}`), lease },
            })),
          }),
        ),
      );
    await cluster.ask(leader, "LeaseGrant", { ID: LEASE, TTL: 1000 });
    await putMany("/own/", 5 * SLICE, LEASE);
    await putMany("/other/", SLICE, 0n);
    for (const name of ["root", "user"]) {
      await cluster.ask(leader, "UserAdd", { name, options: { noPassword: true } });
      await cluster.ask(leader, "RoleAdd", { name });
      await cluster.ask(leader, "UserGrantRole", { user: name, role: name });
    }
    const perm = { permType: PermissionType.READ, ...prefix("/own/") };
    await cluster.ask(leader, "RoleGrantPermission", { name: "user", perm });
    await cluster.ask(follower, "AuthEnable", {});
    const listKeys = () => askAs("user", follower, "LeaseTimeToLive", { ID: LEASE, keys: true });
    expect(await outcome(listKeys())).toBe("ok");

    // The follower admits the call before it hears of the secret, and reads while deleting it.
    const releaseAtMs = cluster.clock.now() + 150;
    cluster.network.intercept = (_, to) =>
      to === follower.url ? Math.max(1, releaseAtMs - cluster.clock.now()) : undefined;
    await askAs("root", leader, "Put", { key: bytes("/other/secret"), lease: LEASE });
    const listed = outcome(listKeys());
    await cluster.sleep(20);
    await askAs("root", leader, "DeleteRange", prefix("/other/"));
    expect(await listed).toBe(DENIED);
  },
);
