import { MiB } from "../../src/base/bytes.ts";
import { DEFAULT_SIZES } from "../../src/member/environment.ts";
import { codecs } from "../../src/wire/schema.ts";
import { bytes } from "./rpc.ts";
import type { Rpc } from "./rpc.ts";

/** A txn whose put never runs, so it fills the log and leaves no mark on the state. */
export const BALLAST = {
  failure: [{ requestPut: { key: bytes("ballast"), value: Buffer.alloc(MiB) } }],
};

/** Makes the members behind `majority` cut their logs past any follower whose link has closed. */
export async function outrunLog(majority: readonly Pick<Rpc, "call">[], txn: object = BALLAST) {
  const request = codecs.TxnRequest.encode(txn);
  for (let sent = 0; sent <= DEFAULT_SIZES.marginBytes; sent += request.length) {
    await majority[0]!.call("Txn", request);
  }
  for (const rpc of majority) {
    await rpc.call("Range", { key: bytes("ballast") });
    // It answers once the state is on disk, and so the log is cut.
    await rpc.call("Defragment", {});
  }
}
