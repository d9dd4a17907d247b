// A lock and an election are the same thing: a line of keys under one name, oldest first.
//
//   key                 created at
//   jobs/694d77aa9e38   revision 7    holds the lock, or leads
//   jobs/1c0f5b21d7e4   revision 9    is next
//
// Each key is named for its client's lease, and goes when that does. This is etcd's layout, so
// clients that build the line themselves, as etcdctl does, stand in the same one.
//
// Nothing here is replicated but those keys. line.ts follows them on one member, waiting-room.ts
// wakes the call whose turn has come, contest.ts joins and leaves the line, and observe.ts streams
// its head.
import { Code, EtcdError } from "../../wire/errors.ts";
import { CompareResult, CompareTarget, SortOrder, SortTarget } from "../../wire/messages.ts";
import type { LeaderKey, RangeResponse, RequestOp, TxnResponse } from "../../wire/messages.ts";
import { NO_BYTES } from "../../wire/protobuf.ts";
import { keysUnder, rangeFields } from "../../wire/keys.ts";
import type { Draft } from "../../wire/schema.ts";
import type { ApiContext } from "../context.ts";
import { decoded } from "../service.ts";
import type { Call, Handlers } from "../service.ts";
import { Contest } from "./contest.ts";
import { localClient } from "./local-client.ts";
import { observeHandler } from "./observe.ts";

/** The Lock and Election services. They reach the store through `basics`, as any client would. */
export function concurrencyHandlers(context: ApiContext, basics: Handlers): Handlers {
  const ask = localClient(basics);
  const contest = new Contest(context, ask);

  const findLeader = (name: Buffer, call: Call): Promise<RangeResponse> => {
    const oldest = { sortTarget: SortTarget.CREATE, sortOrder: SortOrder.ASCEND, limit: 1 };
    return ask("Range", { ...rangeFields(keysUnder(name)), ...oldest }, call);
  };

  /** Does nothing if the leader's key is gone, even if a later campaign has made it again. */
  const asLeader = (
    leader: LeaderKey | null,
    act: (key: Buffer) => Draft<RequestOp>,
    call: Call,
  ): Promise<TxnResponse> => {
    if (leader === null) throw new EtcdError(Code.Unknown, '"leader" field must be provided');
    const { key, rev } = leader;
    // An absent key compares as created at 0, so that revision must match nothing.
    const createRevision = rev === 0n ? -1n : rev;
    const isSame = {
      key,
      target: CompareTarget.CREATE,
      result: CompareResult.EQUAL,
      createRevision,
    };
    return ask("Txn", { compare: [isSame], success: [act(key)] }, call);
  };

  return {
    Lock: decoded("Lock", ({ name, lease }, call) =>
      contest.win({ kind: "mutex", name, lease, value: NO_BYTES }, call),
    ),

    Unlock: decoded("Unlock", ({ key }, call) => ask("DeleteRange", { key }, call)),

    Campaign: decoded("Campaign", async (request, call) => {
      const { header, ...leader } = await contest.win({ kind: "election", ...request }, call);
      return { header, leader: { name: request.name, ...leader } };
    }),

    Proclaim: decoded("Proclaim", async ({ leader, value }, call) => {
      const put = (key: Buffer): Draft<RequestOp> => ({
        requestPut: { key, value, ignoreLease: true },
      });
      const { header, succeeded } = await asLeader(leader, put, call);
      if (!succeeded) throw new EtcdError(Code.Unknown, "election: not leader");
      return { header };
    }),

    Resign: decoded("Resign", ({ leader }, call) =>
      asLeader(leader, (key) => ({ requestDeleteRange: { key } }), call),
    ),

    Leader: decoded("Leader", async ({ name }, call) => {
      const { header, kvs } = await findLeader(name, call);
      if (kvs.length === 0) throw new EtcdError(Code.Unknown, "election: no leader");
      return { header, kv: kvs[0] };
    }),

    Observe: observeHandler(context.member, ask),
  };
}
