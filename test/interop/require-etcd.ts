import { homedir } from "node:os";
import { join } from "node:path";
import { requireProgram } from "../support/programs.ts";

export function setup() {
  // This is where .ci/run puts the programs that Debian lacks.
  const cache = process.env.XDG_CACHE_HOME ?? join(homedir(), ".cache");
  process.env.PATH = `${join(cache, "quorate-tools/bin")}:${process.env.PATH}`;
  const install = "sudo apt-get install etcd-server etcd-client";
  requireProgram("etcd", install);
  requireProgram("etcdctl", install);
}
