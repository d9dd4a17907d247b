import { expect, test } from "vitest";
import { CHEAP_HASHES, Visitor, logIn, outcome, prefix } from "../auth/rig.ts";
import { ETCD, QUORATE, startCluster } from "../support/cluster.ts";
import { run } from "../support/programs.ts";

// Only what etcd 3.4 and 3.7 agree on.
const script = `
  auth enable
  user add root:r00t
  user add root:again
  user add ann:secret
  user add certified --no-password
  user list
  user get absent
  user delete absent
  user grant-role absent root
  user grant-role ann absent
  user revoke-role ann absent
  role add app
  role add app
  role add other
  role list
  role get absent
  role delete absent
  role grant-permission absent read /a
  role grant-permission app readwrite /app/ --prefix
  role grant-permission app read /b /d
  role grant-permission app write /one
  role grant-permission app read /one
  role grant-permission other read /d /f
  role grant-permission other write /x --from-key
  role get app
  role get other
  role revoke-permission app /b
  role revoke-permission absent /b
  user grant-role ann other
  user grant-role ann app
  user grant-role ann app
  user get ann
  user get ann --detail
  auth enable
  get /app/a
  put /app/a 1
  user list
  --user=ann:wrong get /app/a
  --user=absent:secret get /app/a
  ANN put /app/a 1
  ANN get /app/ --prefix
  ANN get / --prefix
  ANN get /b /f
  ANN get /b /g
  ANN put /one 1
  ANN put /y 1
  ANN put /y 2 --prev-kv
  ANN get /y
  ANN del /y --prev-kv
  ANN del /y
  ANN user get ann
  ANN user get root
  ANN role get app
  ANN role list
  ANN user add eve:x
  ANN auth disable
  ROOT user delete root
  ROOT user revoke-role root root
  ROOT role delete root
  ROOT role revoke-permission app /b /d
  ANN get /b
  ROOT role delete app
  ROOT user get ann
  ANN get /app/a
  ROOT user passwd ann --interactive=false
  ANN get /d
  --user=ann:typed get /d
  ROOT user delete ann
  ROOT auth disable
  get /app/a
  ROOT get /app/a
  user delete root
  user list`;

async function transcript(command: readonly string[]) {
  const { endpoints } = await startCluster({ size: 1, command, flags: [CHEAP_HASHES] });
  const lines: string[] = [];
  for (const line of script.trim().split(/\n */)) {
    const args = line.replace("ANN", "--user=ann:secret").replace("ROOT", "--user=root:r00t");
    const { code, stdout, stderr } = await run(
      ["etcdctl", `--endpoints=${endpoints[0]}`, ...args.split(" ")],
      { input: "typed\n" },
    );
    lines.push(`${line} => ${code} ${stdout}${/^Error.*/m.exec(stderr)?.[0] ?? ""}`);
  }
  return lines;
}

test("etcdctl user, role and auth print what they print with etcd", async () => {
  const [ours, theirs] = await Promise.all([transcript(QUORATE), transcript(ETCD)]);
  expect(ours).toEqual(theirs);
  expect(ours).toContain("ANN get /b /g => 1 Error: etcdserver: permission denied");
});

test("requests that etcdctl cannot send get etcd's errors", async () => {
  const answers = async (command: readonly string[]) => {
    const cluster = await startCluster({ size: 1, command, flags: [CHEAP_HASHES] });
    const nobody = new Visitor(cluster.rpc());
    const calls = [
      () => logIn(nobody.rpc, "root"),
      () => nobody.call("UserAdd", { name: "", password: "x" }),
      () => nobody.call("RoleAdd", { name: "" }),
      () => nobody.call("UserChangePassword", { name: "absent", password: "x" }),
      () => nobody.call("RoleRevokePermission", { role: "absent", ...prefix("/") }),
      () => nobody.call("UserAdd", { name: "root", password: "x" }),
      () => nobody.call("AuthEnable"),
      () => nobody.call("UserGrantRole", { user: "root", role: "root" }),
      () => nobody.call("AuthDisable"),
      () => nobody.call("AuthEnable"),
      () => new Visitor(nobody.rpc, "junk").get("a"),
    ];
    const results: string[] = [];
    for (const call of calls) results.push(await outcome(call()));
    return results;
  };
  expect(await answers(QUORATE)).toEqual(await answers(ETCD));
});
