import { restoreBackup } from "../backup/restore.ts";
import { OperatorError } from "../base/operator-error.ts";
import { asFounder } from "../member/birth.ts";
import { formatId } from "../membership/roster.ts";
import { defineCommand } from "./command.ts";
import { flag, ignored } from "./flags.ts";
import { boolean, integer, text } from "./formats.ts";
import { openLogger } from "./logging.ts";
import { checkBootstrap, placeOf } from "./place.ts";
import { ProgressBar } from "./progress-bar.ts";
import { serverFlags } from "./server-flags.ts";
import { fileFlags } from "./snapshot-flags.ts";

const flags = {
  name: serverFlags.name,
  "data-dir": serverFlags["data-dir"],
  "wal-dir": serverFlags["wal-dir"],
  "initial-advertise-peer-urls": serverFlags["initial-advertise-peer-urls"],
  "initial-cluster": serverFlags["initial-cluster"],
  "initial-cluster-token": serverFlags["initial-cluster-token"],
  "bump-revision": flag(integer(0), "0", "Raise the revision by this much"),
  "mark-compacted": flag(boolean, "false", "Compact all revisions before the raised one"),
  "initial-memory-map-size": ignored(text, "", "nothing is mapped into memory"),
  ...fileFlags,
};

export const command = defineCommand({
  flags,
  operands: ["FILE"],
  async run(values, [file]) {
    const bump = values["bump-revision"];
    if (bump > 0 !== values["mark-compacted"]) {
      throw new OperatorError("--bump-revision and --mark-compacted need each other; give both");
    }
    const place = placeOf(values, [serverFlags["listen-peer-urls"].fallback]);
    checkBootstrap(place, "new");
    const { name, dataDir, initialCluster } = place;
    const founder = asFounder(name, initialCluster, values["initial-cluster-token"]);
    const bar = new ProgressBar();
    let isInterrupted = false;
    for (const signal of ["SIGINT", "SIGTERM"]) process.on(signal, () => (isInterrupted = true));
    const revision = await restoreBackup(file, {
      dataDir,
      founder,
      bump,
      skipHashCheck: values["skip-hash-check"],
      logger: openLogger("warn"),
      onProgress(step, share) {
        if (isInterrupted) throw new OperatorError("interrupted; nothing was restored");
        bar.show(step, share);
      },
    }).finally(() => bar.clear());
    const { memberId, clusterId } = founder.identity;
    console.log(
      `Restored revision ${revision} to ${dataDir}, ` +
        `as member ${formatId(memberId)} of cluster ${formatId(clusterId)}`,
    );
  },
});
