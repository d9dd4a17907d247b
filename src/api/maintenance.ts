import { CommandKind } from "../member/entries.ts";
import type { Member } from "../member/member.ts";
import { databaseSize } from "../member/space.ts";
import { hashHistory } from "../mvcc/hash.ts";
import { Code, EtcdError, etcdError } from "../wire/errors.ts";
import { AlarmAction, AlarmType } from "../wire/messages.ts";
import type { StatusResponse } from "../wire/messages.ts";
import { codecs } from "../wire/schema.ts";
import type { Draft } from "../wire/schema.ts";
import { CLUSTER_VERSION, ETCD_VERSION } from "./context.ts";
import type { ApiContext } from "./context.ts";
import { decoded, unary } from "./service.ts";
import type { Handlers } from "./service.ts";

export function maintenanceHandlers({ member }: ApiContext): Handlers {
  const { headers } = member;
  return {
    Status: decoded("Status", () => status(member)),

    HashKV: decoded("HashKV", (request) =>
      member.read("serializable", function* ({ store }) {
        const { revision, compactRevision } = store;
        const hashRevision = request.revision > 0n ? Number(request.revision) : revision;
        store.checkReadable(hashRevision);
        const hash = yield* hashHistory(store, hashRevision);
        return { header: headers.at(revision), hash, compactRevision, hashRevision };
      }),
    ),

    // The digest covers leases, users and members as well as keys, so it is the hash of it all.
    Hash: decoded("Hash", () =>
      member.look("serializable", ({ store, backend }) => ({
        header: headers.at(store.revision),
        hash: backend.digest,
      })),
    ),

    Defragment: decoded("Defragment", async () => {
      await member.defragment();
      return { header: headers.at(member.watchable.revision ?? 0) };
    }),

    Downgrade: decoded("Downgrade", () => {
      throw new EtcdError(
        Code.Unimplemented,
        "quorate cannot be downgraded to an etcd release; restore a backup into etcd instead",
      );
    }),

    MoveLeader: decoded("MoveLeader", async ({ targetID }) => {
      await member.moveLeader(targetID);
      return { header: headers.at(member.watchable.revision ?? 0) };
    }),

    Alarm: unary(async (bytes, call) => {
      const request = codecs.AlarmRequest.decode(bytes);
      if (request.action !== AlarmAction.GET) {
        return member.propose(CommandKind.Alarm, codecs.AlarmRequest.encode(request), call.caller);
      }
      return member.look("linearizable", ({ store, alarms }) =>
        codecs.AlarmResponse.encode({
          header: headers.at(store.revision),
          alarms: alarms.list(request.alarm),
        }),
      );
    }),
  };
}

/** Answers even while the state is being replaced, which is just when an operator asks. */
function status(member: Member): Draft<StatusResponse> {
  const { raft, applier, replacement, options } = member.replica;
  const { state } = applier;
  const errors = (state?.alarms.list() ?? []).map(
    ({ memberID, alarm }) => `memberID:${memberID} alarm:${AlarmType[alarm] ?? alarm}`,
  );
  if (raft.leader === undefined) errors.unshift(etcdError("noLeader").message);
  if (replacement.isDamaged) errors.push("the state is damaged, and is being repaired");
  const dbSize = state === undefined ? 0 : databaseSize(state);
  const { quotaBytes } = options.sizes;
  return {
    header: member.headers.at(state?.store.revision ?? 0),
    version: ETCD_VERSION,
    storageVersion: CLUSTER_VERSION,
    dbSize,
    dbSizeInUse: dbSize,
    dbSizeQuota: quotaBytes === Infinity ? -1 : quotaBytes,
    leader: raft.leader ?? 0n,
    raftIndex: raft.commitIndex,
    raftTerm: raft.term,
    raftAppliedIndex: applier.applied.index,
    errors,
    isLearner: member.isLearner,
    downgradeInfo: {},
  };
}
