// Patroni 3.0 asks for the members before it logs in, and again before it replaces an expired
// token. It never gets past a refusal, so it is told what it needs: the client URLs, and no more.
// Other clients must have the refusal, since that is what makes them log in.
import { codecs } from "../../wire/schema.ts";
import type { Call } from "../service.ts";

/** Anyone can claim this, so the client URLs are public. */
export function isPatroni(call: Call): boolean {
  return call.metadata("user-agent")?.startsWith("Patroni/") === true;
}

export function onlyClientUrls(memberList: Buffer): Buffer {
  const { members } = codecs.MemberListResponse.decode(memberList);
  return codecs.MemberListResponse.encode({
    members: members.map(({ clientURLs }) => ({ clientURLs })),
  });
}
