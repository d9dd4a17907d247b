// The two ways to become a member: found a cluster with others, or join one that expects you.
import { OperatorError } from "../base/operator-error.ts";
import { found, toConfiguration, toRoster } from "../membership/roster.ts";
import type { Founder } from "../membership/roster.ts";
import type { Environment } from "./environment.ts";
import { fetchFacts } from "./fetching.ts";
import { PeerError } from "./peer-network.ts";
import type { Birth } from "./storage.ts";

const JOIN_ATTEMPTS = 20;
const JOIN_RETRY_MS = 250;

/** `name` must be among the founders. */
export function asFounder(name: string, founders: readonly Founder[], token: string): Birth {
  const [roster, clusterId] = found(founders, token);
  const seat = roster.seats.find((each) => each.name === name);
  if (seat === undefined) throw new OperatorError(`--initial-cluster has no member named ${name}`);
  return {
    identity: { clusterId, memberId: seat.id, origin: "" },
    base: { index: 0, term: 0, configuration: toConfiguration(roster) },
  };
}

/** Asks the other members which seat has this member's peer URLs. */
export async function asNewcomer(
  name: string,
  members: readonly Founder[],
  { network, clock }: Pick<Environment, "network" | "clock">,
): Promise<Birth> {
  const urlsOf = ({ peerUrls }: Founder): string => peerUrls.toSorted().join(",");
  const ownUrls = members.filter((each) => each.name === name).map(urlsOf)[0];
  const peers = members.filter((each) => each.name !== name);
  let problem = "--initial-cluster names no other member; list them all";
  // The member that is asked may not have heard of the addition yet.
  for (let attempt = 0; attempt < JOIN_ATTEMPTS && peers.length > 0; attempt++) {
    for (const peer of peers) {
      try {
        const { clusterId, origin, configuration } = await fetchFacts(network, peer.peerUrls);
        const seat = toRoster(configuration).seats.find((each) => urlsOf(each) === ownUrls);
        if (seat !== undefined) {
          const base = { index: 0, term: 0, configuration };
          return { identity: { clusterId, memberId: seat.id, origin }, base };
        }
        problem = `no member has the peer URLs ${ownUrls}; run "etcdctl member add" first`;
      } catch (error) {
        if (!(error instanceof PeerError)) throw error;
        const fix = "start it, or check its URL in --initial-cluster, the network and TLS";
        if (attempt === 0) problem = `${urlsOf(peer)} does not answer (${error.message}); ${fix}`;
      }
    }
    await new Promise<void>((wake) => clock.after(JOIN_RETRY_MS, wake));
  }
  throw new OperatorError(`cannot join the existing cluster: ${problem}`);
}
