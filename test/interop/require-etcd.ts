import { requireProgram } from "../support/programs.ts";

export function setup() {
  const install = "sudo apt-get install etcd-server etcd-client";
  requireProgram("etcd", install);
  requireProgram("etcdctl", install);
}
