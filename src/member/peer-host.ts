// A member as its peers see it: whom it lets in, and what they may fetch from it.
import { DamageError } from "../backend/database.ts";
import type { Pair } from "../backend/database.ts";
import { toConfiguration, toRoster } from "../membership/roster.ts";
import type { Configuration, MemberId } from "../raft/types.ts";
import { EtcdError } from "../wire/errors.ts";
import { answerFetch } from "./fetching.ts";
import { Greeter } from "./greeting.ts";
import { decodeFrame } from "./peer-messages.ts";
import { PeerError } from "./peer-network.ts";
import type { PeerHost } from "./peer-network.ts";
import type { Replica } from "./replica.ts";
import type { State } from "./state.ts";

export interface Hosted {
  readonly replica: Replica;
  until(holds: () => boolean): Promise<void>;
  flushed(): Promise<State>;
}

/** `onRemoved` is called if a peer says that this member is one no more. */
export function peerHost(member: Hosted, onRemoved: () => void): PeerHost {
  const { replica } = member;
  const { clusterId, origin } = replica.wal.identity;
  const isRemoved = (id: MemberId): boolean =>
    toRoster(replica.applier.applied.configuration).removed.includes(id);
  const greeter = new Greeter({
    wal: replica.wal,
    logger: replica.environment.logger,
    isStopped: () => replica.isStopped,
    isRemoved,
    onRemoved,
    fail: (error) => replica.fail(error),
  });
  return {
    greet: (peer) => greeter.greet(peer),
    answerGreeting: (greeting) => greeter.answer(greeting),
    acceptReply: (peer, reply) => greeter.acceptReply(peer, reply),
    onConnected: (peer) => replica.onConnected(peer),
    onClosed: (peer) => replica.onClosed(peer),
    onFrame(from, frame) {
      // It dials again, and is then told why.
      if (isRemoved(from)) throw new PeerError("that member was removed");
      for (const message of decodeFrame(frame)) replica.receive(from, message);
    },
    serve: (request) =>
      answerFetch(request, {
        clusterId,
        facts: () => ({ clusterId, origin, configuration: configurationForNewcomers(replica) }),
        exportState: (index) => exportState(member, index),
      }),
  };
}

/** With no leader, an addition may be waiting for the newcomer's own vote, so it counts too. */
function configurationForNewcomers({ raft, applier }: Replica): Configuration {
  const { configuration } = applier.applied;
  if (raft.leader !== undefined) return configuration;
  return toConfiguration({ ...toRoster(configuration), seats: toRoster(raft.configuration).seats });
}

async function* exportState(member: Hosted, index: number): AsyncIterable<readonly Pair[]> {
  const { applier, digests } = member.replica;
  const checkFit = (): void => {
    if (applier.state === undefined || applier.applied.index < index || digests.isDisputed) {
      throw new PeerError("this member has no healthy state that is new enough");
    }
  };
  let state: State | undefined;
  try {
    checkFit();
    state = await member.flushed();
    yield* state.backend.export();
    // The copy counts only once it ends well. Any divergence in it must come to light before that.
    await member.until(digests.requestRound());
    checkFit();
    if (state !== applier.state) throw new PeerError("this member's state was replaced meanwhile");
  } catch (error) {
    if (!(error instanceof DamageError || error instanceof EtcdError)) throw error;
    if (error instanceof DamageError && state === applier.state) member.replica.onDamage(error);
    throw new PeerError(error.message);
  }
}
