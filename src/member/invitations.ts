import { seatOf, toRoster } from "../membership/roster.ts";
import type { Raft } from "../raft/raft.ts";
import type { MemberId } from "../raft/types.ts";
import type { FetchState } from "./peer-messages.ts";

/**
 * The leader's half of a snapshot: it asks the follower to come and fetch one, and keeps asking
 * until the follower reports. A lost message on either side thus costs only a delay.
 */
export class Invitations {
  readonly #raft: Raft;
  readonly #send: (to: MemberId, message: FetchState) => void;
  readonly #open = new Map<MemberId, FetchState>();

  constructor(raft: Raft, send: (to: MemberId, message: FetchState) => void) {
    this.#raft = raft;
    this.#send = send;
  }

  sendNew(): void {
    for (const peer of this.#raft.takeSnapshotRequests()) {
      const { term, baseIndex } = this.#raft;
      const peerUrls = this.#ownUrls;
      const invitation: FetchState = { kind: "fetchState", term, index: baseIndex, peerUrls };
      this.#open.set(peer, invitation);
      this.#send(peer, invitation);
    }
  }

  repeat(): void {
    for (const [peer, invitation] of this.#open) {
      if (this.#raft.isLeader && invitation.term === this.#raft.term) this.#send(peer, invitation);
      else this.#open.delete(peer);
    }
  }

  close(peer: MemberId, ok: boolean): void {
    if (this.#open.delete(peer)) this.#raft.snapshotSent(peer, ok);
  }

  /** A leader that is removing itself has a seat only in the committed roster. */
  get #ownUrls(): readonly string[] {
    const raft = this.#raft;
    const seats = [raft, raft.checkpointAt(raft.commitIndex)].map(({ configuration }) =>
      seatOf(toRoster(configuration), raft.id),
    );
    return seats.find((seat) => seat !== undefined)?.peerUrls ?? [];
  }
}
