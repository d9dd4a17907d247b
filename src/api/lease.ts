import { authorize } from "../auth/permission.ts";
import { rules } from "../auth/rules.ts";
import { randomId } from "../base/random.ts";
import { CommandKind } from "../member/entries.ts";
import type { Member } from "../member/member.ts";
import { EtcdError, etcdError } from "../wire/errors.ts";
import { codecs } from "../wire/schema.ts";
import type { ApiContext } from "./context.ts";
import { listLeases, timeToLive } from "./lease-lists.ts";
import { withinQuota } from "./quota.ts";
import { unary } from "./service.ts";
import type { Call, Conversation, Handlers, Responses } from "./service.ts";

const MAX_TTL_SECONDS = 9_000_000_000n;
/** Renewals pass the member's own limits, so each stream has one. */
export const MAX_UNANSWERED_RENEWALS = 200_000;

export function leaseHandlers(context: ApiContext): Handlers {
  const { member } = context;
  const { headers } = member;
  return {
    LeaseGrant: unary((request, call) => {
      const { ID, TTL } = codecs.LeaseGrantRequest.decode(request);
      return grantLease(context, ID, TTL, call);
    }),

    LeaseRevoke: unary((request, call) => {
      const { LeaseRevokeRequest } = codecs;
      return member.propose(
        CommandKind.LeaseRevoke,
        LeaseRevokeRequest.encode(LeaseRevokeRequest.decode(request)),
        call.caller,
      );
    }),

    LeaseKeepAlive: {
      kind: "stream",
      open: (responses, call) => keepAlive(member, responses, call),
    },

    // Who may see a lease depends on its keys, which may change while a long answer is built.
    LeaseTimeToLive: unary((request, call) => {
      const { ID, keys } = codecs.LeaseTimeToLiveRequest.decode(request);
      return member.read("linearizable", (state) => {
        authorize(state, call.caller ?? "nobody", rules.LeaseTimeToLive, request);
        return timeToLive(state, headers, ID, keys);
      });
    }),

    LeaseLeases: unary((request, call) => {
      codecs.LeaseLeasesRequest.decode(request);
      return member.read("linearizable", (state) => {
        authorize(state, call.caller ?? "nobody", rules.LeaseLeases, request);
        return listLeases(state, headers);
      });
    }),
  };
}

/** An ID of 0 picks one. Resolves with the encoded response. */
function grantLease(
  { member, random }: ApiContext,
  id: bigint,
  ttlSeconds: bigint,
  call: Call,
): Promise<Buffer> {
  if (ttlSeconds > MAX_TTL_SECONDS) throw etcdError("leaseTtlTooLarge");
  // A shorter lease could not outlast an election.
  const shortest = Math.ceil((1.5 * member.replica.options.electionMs) / 1000);
  const grant = { ID: id || randomId(random), TTL: Math.max(Number(ttlSeconds), shortest) };
  const request = codecs.LeaseGrantRequest.encode(grant);
  return withinQuota(member, request.length, () =>
    member.propose(CommandKind.LeaseGrant, request, call.caller),
  );
}

/** Renewals run side by side, and are answered in the order that they were asked. */
function keepAlive(member: Member, responses: Responses, call: Call): Conversation {
  let answered = Promise.resolve();
  let unanswered = 0;
  const asOutcome = (error: unknown): EtcdError => {
    if (error instanceof EtcdError) return error;
    throw error;
  };
  return {
    onRequest(bytes) {
      const request = codecs.LeaseKeepAliveRequest.encode(
        codecs.LeaseKeepAliveRequest.decode(bytes),
      );
      if (++unanswered > MAX_UNANSWERED_RENEWALS) throw etcdError("tooManyRequests");
      const renewal = member.propose(CommandKind.LeaseRenew, request, call.caller).catch(asOutcome);
      answered = answered.then(async () => {
        const outcome = await renewal;
        unanswered--;
        if (outcome instanceof EtcdError) responses.end(outcome);
        else responses.send(outcome);
      });
    },
    onRequestsEnd: () => void answered.then(() => responses.end()),
    onDrain: () => {},
    onClose: () => {},
  };
}
