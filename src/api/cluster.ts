import type { Member } from "../member/member.ts";
import type { RosterChange } from "../membership/changes.ts";
import { memberIdFor } from "../membership/roster.ts";
import { etcdError } from "../wire/errors.ts";
import type { MemberListResponse } from "../wire/messages.ts";
import type { Draft } from "../wire/schema.ts";
import type { ApiContext } from "./context.ts";
import { decoded } from "./service.ts";
import type { Handlers } from "./service.ts";

type Listing = Required<Draft<MemberListResponse>>;

export function clusterHandlers({ member, random }: ApiContext): Handlers {
  const change = async (
    asked: Partial<RosterChange> & Pick<RosterChange, "kind" | "id">,
  ): Promise<Listing> => {
    await member.changeRoster({ peerUrls: [], isLearner: false, ...asked });
    return listMembers(member, false);
  };
  return {
    MemberList: decoded("MemberList", ({ linearizable }) => listMembers(member, linearizable)),
    MemberAdd: decoded("MemberAdd", async ({ peerURLs, isLearner }) => {
      const peerUrls = checkedUrls(peerURLs);
      const id = memberIdFor(peerUrls, String(random()));
      const listing = await change({ kind: "add", id, peerUrls, isLearner });
      return { ...listing, member: { ID: id, peerURLs: peerUrls, isLearner } };
    }),
    MemberRemove: decoded("MemberRemove", async ({ ID }) => {
      const listing = await change({ kind: "remove", id: ID });
      // A member that removes itself may never see the entry.
      return { ...listing, members: listing.members.filter((each) => each.ID !== ID) };
    }),
    MemberUpdate: decoded("MemberUpdate", ({ ID, peerURLs }) =>
      change({ kind: "update", id: ID, peerUrls: checkedUrls(peerURLs) }),
    ),
    MemberPromote: decoded("MemberPromote", ({ ID }) => change({ kind: "promote", id: ID })),
  };
}

function listMembers(member: Member, isLinearizable: boolean): Promise<Listing> {
  return member.look(isLinearizable ? "linearizable" : "serializable", ({ directory }) => ({
    header: member.headers.at(0),
    members: member.roster.seats.map(({ id, name, peerUrls, isLearner }) => {
      const listing = directory.get(id);
      const clientURLs = listing?.clientUrls ?? [];
      return { ID: id, name: listing?.name ?? name, peerURLs: peerUrls, clientURLs, isLearner };
    }),
  }));
}

const MAX_URLS = 64;

/** Each must be a scheme, a host and a port, and nothing more. */
function checkedUrls(urls: readonly string[]): string[] {
  const trimmed = urls.map((url) => url.trim());
  const isValid = (url: string): boolean =>
    /^https?:\/\/[^/?#@\s]{1,256}:\d+$/.test(url) && URL.canParse(url);
  if (urls.length === 0 || urls.length > MAX_URLS || !trimmed.every(isValid)) {
    throw etcdError("badMemberUrls");
  }
  return trimmed.sort();
}
