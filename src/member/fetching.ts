// Questions that members ask outside their links, each on a connection of its own.
import type { Pair } from "../backend/database.ts";
import { packToKeep } from "../base/packing.ts";
import { toRoster } from "../membership/roster.ts";
import {
  asBytes,
  asCount,
  asId,
  asList,
  asText,
  malformed,
  packConfiguration,
  unpackConfiguration,
} from "../raft/codec.ts";
import type { Configuration } from "../raft/types.ts";
import { PEER_FORMAT } from "./greeting.ts";
import { fromPeer } from "./peer-messages.ts";
import { PeerError } from "./peer-network.ts";
import type { PeerNetwork } from "./peer-network.ts";

/** What a new member must know to join. */
export interface ClusterFacts {
  readonly clusterId: bigint;
  readonly origin: string;
  readonly configuration: Configuration;
}

export interface FetchSource {
  facts(): ClusterFacts;
  readonly clusterId: bigint;
  /** Every record of a state that has reached `index`. */
  exportState(index: number): AsyncIterable<readonly Pair[]>;
}

const FACTS = 1;
const STATE = 2;

export async function* answerFetch(request: Buffer, source: FetchSource): AsyncIterable<Buffer> {
  const wanted = fromPeer(request, ([format, kind, clusterId, index]) => {
    if (format !== PEER_FORMAT) throw malformed(`peer protocol ${PEER_FORMAT}`);
    return kind === FACTS ? undefined : { clusterId: asId(clusterId), index: asCount(index) };
  });
  if (wanted === undefined) {
    const { clusterId, origin, configuration } = source.facts();
    yield packToKeep([clusterId, origin, packConfiguration(configuration)]);
    return;
  }
  if (wanted.clusterId !== source.clusterId) throw new PeerError("this is another cluster");
  for await (const pairs of source.exportState(wanted.index)) yield packToKeep(pairs);
}

export async function fetchFacts(
  network: PeerNetwork,
  peerUrls: readonly string[],
): Promise<ClusterFacts> {
  for await (const chunk of network.fetch(peerUrls, packToKeep([PEER_FORMAT, FACTS]))) {
    return fromPeer(chunk, ([clusterId, origin, packed]) => {
      const configuration = unpackConfiguration(packed);
      toRoster(configuration);
      return { clusterId: asId(clusterId), origin: asText(origin), configuration };
    });
  }
  throw new PeerError("the answer was empty");
}

export async function* fetchState(
  network: PeerNetwork,
  peerUrls: readonly string[],
  clusterId: bigint,
  index: number,
): AsyncIterable<readonly Pair[]> {
  const request = packToKeep([PEER_FORMAT, STATE, clusterId, index]);
  for await (const chunk of network.fetch(peerUrls, request)) {
    yield fromPeer(chunk, (pairs) =>
      pairs.map(asList).map(([key, value]): Pair => [asBytes(key), asBytes(value)]),
    );
  }
}
