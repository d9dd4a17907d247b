/**
 * What members say to each other. The connection knows who speaks, so no message names anyone.
 * Their form on the wire is in message-codec.ts.
 */
import type { Entry, EntryId, MemberId } from "./types.ts";

/** `term` is the sender's, except where noted. */
export type Message =
  | Append
  | Accepted
  | Rejected
  | PreVote
  | Vote
  /** A refusal is silence. `term` is that of the pre-vote. */
  | { readonly kind: "preVoteGranted"; readonly term: number }
  | { readonly kind: "voteGranted"; readonly term: number }
  /** Tells a member that is behind which term it is. */
  | { readonly kind: "newerTerm"; readonly term: number }
  /** The leader hands over to the receiver. */
  | { readonly kind: "campaignNow"; readonly term: number }
  | { readonly kind: "read"; readonly term: number; readonly id: bigint }
  | {
      readonly kind: "readIndex";
      readonly term: number;
      readonly id: bigint;
      readonly index: number;
    };

/** With no entries it is a heartbeat, a read round or news of a commit. */
export interface Append {
  readonly kind: "append";
  readonly term: number;
  /** The entry just before `entries`. The follower accepts only if it holds that one. */
  readonly prev: EntryId;
  readonly entries: readonly Entry[];
  readonly commitIndex: number;
  /** Up to here, an entry is committed once it is on the receiver's disk. See pledges.ts. */
  readonly pledgedIndex: number;
  /** The leader's latest read round. Replies echo it. */
  readonly round: number;
  /** Asks for a reply at once. Otherwise one comes only when more of the log is durable. */
  readonly urgent: boolean;
}

export interface Accepted {
  readonly kind: "accepted";
  readonly term: number;
  /** The follower's disk agrees with the leader's log up to here. */
  readonly index: number;
  readonly round: number;
}

export interface Rejected {
  readonly kind: "rejected";
  readonly term: number;
  /** That of the append's `prev`. */
  readonly index: number;
  /** The follower's last entry that may still agree with the leader's log. */
  readonly hint: EntryId;
  readonly round: number;
}

/** "Would you vote for me in the term after this one?" */
export interface PreVote {
  readonly kind: "preVote";
  readonly term: number;
  readonly last: EntryId;
}

export interface Vote {
  readonly kind: "vote";
  readonly term: number;
  readonly last: EntryId;
  /** The leader asked for this election, so loyalty to it is no reason to refuse. */
  readonly transfer: boolean;
}

export interface Envelope {
  readonly to: MemberId;
  readonly message: Message;
}
