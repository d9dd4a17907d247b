import type { MemberId } from "../raft/types.ts";

export interface PeerAddress {
  readonly id: MemberId;
  readonly peerUrls: readonly string[];
}

/** Carries opaque frames between members. It knows nothing of what they mean. */
export interface PeerNetwork {
  /** Nothing is dialled or accepted before this. */
  start(host: PeerHost): void;
  /** The peers to keep dialling. Others may still dial in, and can then be answered. */
  setPeers(peers: readonly PeerAddress[]): void;
  /** Copies the frame at once. It is dropped if there is no link, or the link is far behind. */
  send(to: MemberId, frame: Buffer): void;
  /**
   * Asks whoever listens at these URLs, on a connection of its own, and yields the chunks that
   * its `serve` gives, as fast as they are read. It throws unless the answer arrived whole.
   * It also works before `start`.
   */
  fetch(peerUrls: readonly string[], request: Buffer): AsyncIterable<Buffer>;
}

/** The member, as the network sees it. */
export interface PeerHost {
  /** The first frame on a link that this member dials. */
  greet(peer: MemberId): Buffer;
  /** Judges the first frame of a link that was dialled in. The reply is sent even to refuse. */
  answerGreeting(greeting: Buffer): { readonly reply: Buffer; readonly peer: MemberId | undefined };
  /** Judges the reply to a greeting. */
  acceptReply(peer: MemberId, reply: Buffer): boolean;
  /** Frames can now be sent to the peer. */
  onConnected(peer: MemberId): void;
  /** The last link to the peer closed. Recent frames may be lost. */
  onClosed(peer: MemberId): void;
  /** A thrown `PeerError` closes the link. */
  onFrame(from: MemberId, frame: Buffer): void;
  /** Answers a `fetch`. A thrown `PeerError` goes to the asker, with its message. */
  serve(request: Buffer): AsyncIterable<Buffer>;
}

/** A peer could not be reached, refused, or sent nonsense. Never a reason to stop. */
export class PeerError extends Error {
  override readonly name = "PeerError";
}
