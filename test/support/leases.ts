import { onTestFinished } from "vitest";
import { prefixRange, rangeFields } from "../../src/wire/keys.ts";
import type { Rpc } from "./rpc.ts";

export const grant = async (rpc: Rpc, TTL = 600) => (await rpc.call("LeaseGrant", { TTL })).ID;

/** Gives the TTL in the answer, which is 0 if the lease is gone. */
export const renew = async (rpc: Rpc, ID: bigint) =>
  (await rpc.collect("LeaseKeepAlive", { ID }))[0]!.TTL;

/** Renews until the test ends, without waiting for answers. */
export function keepAlive(rpc: Rpc, ID: bigint) {
  const stream = rpc.stream("LeaseKeepAlive");
  const timer = setInterval(() => stream.send({ ID }), 200);
  onTestFinished(() => {
    clearInterval(timer);
    stream.cancel();
  });
}

/** The keys with a prefix, oldest first. */
export async function keysByAge(rpc: Rpc, prefix: string) {
  const { kvs } = await rpc.call("Range", rangeFields(prefixRange(prefix)));
  return kvs
    .sort((a, b) => Number(a.createRevision - b.createRevision))
    .map(({ key }) => key.toString());
}
