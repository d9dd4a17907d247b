// TLS towards clients and between members, with auth on, as a user who is not root.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { credentials } from "@grpc/grpc-js";
import { PermissionType } from "../../src/wire/messages.ts";
import { createAuthority } from "../../test/support/certificates.ts";
import { fanOut } from "../audience.ts";
import { inTurn, putRate, putsOf, read, readRate, under } from "../data.ts";
import { Line, encode } from "../line.ts";
import { type Suite, rate, times } from "../measure.ts";
import type { Site } from "../site.ts";
import { KEYS, fillSmall, gets } from "./kv.ts";

const USER = { name: "app", password: "benchmark" };
const caOf = ({ folder }: Site): Buffer => readFileSync(join(folder, "ca.crt"));

export const secure: Suite = {
  async setUp(site) {
    const authority = await createAuthority(site.folder);
    const { certFile, keyFile } = await authority.issue("member");
    const flags = ["--", "--peer-"].flatMap((prefix) => [
      `${prefix}cert-file=${certFile}`,
      `${prefix}key-file=${keyFile}`,
    ]);
    flags.push(`--peer-trusted-ca-file=${authority.caFile}`, "--peer-client-cert-auth");
    const ca = caOf(site);
    await site.start({ flags, peerScheme: "https", credentials: credentials.createSsl(ca) }, ca);
    await fillSmall(site);
    await enableAuth(site.line());
    const { token } = await site.line().call("Authenticate", USER);
    for (const line of site.lines) line.token = token;
  },
  workloads: {
    put: (site) => putRate(site, 128, putsOf("/put/", KEYS)),
    get: (site) => readRate(site, 128, 1, gets()),
    list: (site) => readRate(site, 6, KEYS, [under("/small/")]),
    "fan-out": (site) => fanOut(site, site.scaled(1000)),
    connect(site) {
      const [ca, get] = [caOf(site), encode("Range", gets()[0]!)];
      return rate(site, 6, (client) => {
        const line = new Line(inTurn(site.cluster.endpoints, client), ca);
        line.token = site.line().token;
        return read(line, get, 1).finally(() => line.close());
      });
    },
    // quorate remembers a password that was right before. A first login costs both sides one bcrypt.
    "repeated-login": (site) =>
      rate(site, 6, async (at) =>
        assert.ok((await site.line(at).call("Authenticate", USER)).token),
      ),
  },
};

async function enableAuth(line: Line): Promise<void> {
  for (const name of ["root", USER.name]) {
    await line.call("UserAdd", { ...USER, name });
    await line.call("RoleAdd", { name });
    await line.call("UserGrantRole", { user: name, role: name });
  }
  for (const prefix of ["/", "none", ...times(50, (at) => `other-${at}/`)]) {
    const perm = { permType: PermissionType.READWRITE, ...under(prefix) };
    await line.call("RoleGrantPermission", { name: USER.name, perm });
  }
  await line.call("AuthEnable", {});
}
