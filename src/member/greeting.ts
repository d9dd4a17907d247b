// The first words on a link. They keep out other clusters, removed members, and members that have
// lost their log: one that forgot its votes and acknowledgements could elect a leader that lacks
// committed writes. A wiped folder looks just like a first boot from inside, so each folder gets a
// random incarnation, and peers remember the first one that they meet.
import type { Logger } from "../base/logger.ts";
import { OperatorError } from "../base/operator-error.ts";
import { packToKeep } from "../base/packing.ts";
import { formatId } from "../membership/roster.ts";
import { asCount, asId, asText } from "../raft/codec.ts";
import type { MemberId } from "../raft/types.ts";
import type { Wal } from "../wal/wal.ts";
import { fromPeer } from "./peer-messages.ts";
import { PeerError } from "./peer-network.ts";

/** Rises when a release changes what members send each other. */
export const PEER_FORMAT = 1;

const WELCOME = "";
const STOPPING = "the peer is stopping";
const REMOVED = "it was removed from the cluster";
const WIPED = "it has lost its data folder";

interface Greeting {
  readonly clusterId: bigint;
  readonly origin: string;
  readonly from: MemberId;
  readonly incarnation: bigint;
  readonly to: MemberId;
  /** In a reply: why the link is refused. */
  readonly verdict: string;
}

export interface GreeterHost {
  readonly wal: Wal;
  readonly logger: Logger;
  isStopped(): boolean;
  isRemoved(id: MemberId): boolean;
  onRemoved(): void;
  fail(error: unknown): void;
}

export class Greeter {
  readonly #host: GreeterHost;
  readonly #warned = new Set<string>();

  constructor(host: GreeterHost) {
    this.#host = host;
  }

  greet(to: MemberId, verdict = WELCOME): Buffer {
    const { clusterId, origin, memberId, incarnation } = this.#host.wal.identity;
    return packToKeep([PEER_FORMAT, verdict, clusterId, origin, memberId, incarnation, to]);
  }

  answer(bytes: Buffer): { reply: Buffer; peer: MemberId | undefined } {
    const greeting = read(bytes);
    const verdict = this.#judge(greeting);
    const from = greeting?.from ?? 0n;
    return { reply: this.greet(from, verdict), peer: verdict === WELCOME ? from : undefined };
  }

  acceptReply(peer: MemberId, bytes: Buffer): boolean {
    const reply = read(bytes);
    if (reply === undefined || reply.verdict === WELCOME) {
      return this.#judge(reply) === WELCOME && reply?.from === peer;
    }
    if (reply.verdict === REMOVED) this.#host.onRemoved();
    else if (reply.verdict === WIPED) this.#host.fail(this.#wipedError());
    else this.#warn(peer, "a peer refuses this member", reply.verdict);
    return false;
  }

  #judge(greeting: Greeting | undefined): string {
    const verdict = this.#verdictOn(greeting);
    if (greeting !== undefined && verdict === WELCOME) {
      const { wal } = this.#host;
      wal.remember(greeting.from, greeting.incarnation).catch((error) => this.#host.fail(error));
    } else {
      this.#warn(greeting?.from ?? 0n, "refusing a peer", verdict);
    }
    return verdict;
  }

  #verdictOn(greeting: Greeting | undefined): string {
    const { identity, acquaintances } = this.#host.wal;
    if (this.#host.isStopped()) return STOPPING;
    if (greeting === undefined) return "it does not speak this release's peer protocol";
    const { clusterId, origin, from, incarnation, to } = greeting;
    if (clusterId !== identity.clusterId) {
      return "it is of another cluster; compare --initial-cluster and --initial-cluster-token";
    }
    if (origin !== identity.origin) {
      return "it was not restored from the same backup; restore one file on every member";
    }
    if (to !== identity.memberId || from === to) return "it expects another member at this address";
    if (this.#host.isRemoved(from)) return REMOVED;
    return (acquaintances.get(from) ?? incarnation) === incarnation ? WELCOME : WIPED;
  }

  /** Peers keep dialling, so each complaint is made once. */
  #warn(peer: MemberId, message: string, reason: string): void {
    const complaint = `${peer} ${message} ${reason}`;
    if (reason === STOPPING || this.#warned.has(complaint) || this.#warned.size >= 1000) return;
    this.#warned.add(complaint);
    this.#host.logger.warn({ peer: formatId(peer), reason }, message);
  }

  #wipedError(): OperatorError {
    const id = formatId(this.#host.wal.identity.memberId);
    return new OperatorError(
      `member ${id} has run before with another data folder, so it may not vote again; to rejoin, ` +
        `run "etcdctl member remove ${id}" and "etcdctl member add", empty this data folder, ` +
        `and start with --initial-cluster-state existing`,
    );
  }
}

function read(bytes: Buffer): Greeting | undefined {
  try {
    return fromPeer(bytes, ([format, verdict, clusterId, origin, from, incarnation, to]) =>
      asCount(format) === PEER_FORMAT
        ? {
            clusterId: asId(clusterId),
            origin: asText(origin),
            from: asId(from),
            incarnation: asId(incarnation),
            to: asId(to),
            verdict: asText(verdict),
          }
        : undefined,
    );
  } catch (error) {
    if (error instanceof PeerError) return undefined;
    throw error;
  }
}
