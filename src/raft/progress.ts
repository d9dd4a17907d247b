/** What a leader knows of one follower, and how fast it may send to it. */
import type { Limits } from "./options.ts";

export type Flow =
  /** Where the logs agree is not known. One append goes out; after that only heartbeats ask. */
  | { readonly kind: "probe"; sent: boolean }
  /** The logs agree. Appends go out without waiting for replies, as far as the window allows. */
  | { readonly kind: "replicate"; readonly window: SentAppend[]; windowBytes: number }
  /** It needs entries that are trimmed. Once the send has ended, a countdown leads to a probe. */
  | { readonly kind: "snapshot"; ticksLeft: number | undefined };

interface SentAppend {
  readonly lastIndex: number;
  readonly bytes: number;
}

export class Progress {
  /** Its disk agrees with our log up to here. */
  match = 0;
  /** The first index that we have yet to send. */
  next: number;
  flow: Flow = { kind: "probe", sent: false };
  /** The commit index that it can tell from what we sent, once its own disk has got there. */
  toldCommit = 0;
  /** The latest read round that it has echoed. */
  round = 0;
  /** The next flush sends it an append, even an empty one, and asks for a reply at once. */
  heartbeatDue = false;
  silentTicks = 0;
  /** It has replied within an election timeout, on a connection that is still open. */
  responsive = false;

  constructor(next: number) {
    this.next = next;
  }

  heard(round: number): void {
    this.silentTicks = 0;
    this.responsive = true;
    this.round = Math.max(this.round, round);
  }

  hasRoom(limits: Limits): boolean {
    const { flow } = this;
    if (flow.kind !== "replicate") return flow.kind === "probe" && !flow.sent;
    return flow.window.length < limits.windowAppends && flow.windowBytes < limits.windowBytes;
  }

  sent(lastIndex: number, bytes: number): void {
    const { flow } = this;
    if (flow.kind === "probe") flow.sent = true;
    if (flow.kind !== "replicate") return;
    flow.window.push({ lastIndex, bytes });
    flow.windowBytes += bytes;
    this.next = lastIndex + 1;
  }

  accepted(index: number): void {
    const { flow } = this;
    this.match = Math.max(this.match, index);
    if (flow.kind === "replicate") {
      while (flow.window[0] && flow.window[0].lastIndex <= index) {
        flow.windowBytes -= flow.window[0].bytes;
        flow.window.shift();
      }
    } else if (index >= this.next - 1) {
      this.flow = { kind: "replicate", window: [], windowBytes: 0 };
    }
    this.next = Math.max(this.next, this.match + 1);
  }

  /** False if the rejected append predates what we have learned since. */
  awaitsAnswerAt(prevIndex: number): boolean {
    if (this.flow.kind === "replicate") return prevIndex >= this.match && prevIndex < this.next;
    return this.flow.kind === "probe" && prevIndex === this.next - 1;
  }

  /** Goes back to probing. A probe that is `held` waits for a heartbeat's reply. */
  probeFrom(next: number, { held }: { held: boolean }): void {
    this.flow = { kind: "probe", sent: held };
    this.next = next;
    this.toldCommit = 0;
    // A follower that cut off a torn tail holds less than it once acknowledged.
    this.match = Math.min(this.match, next - 1);
  }

  /** Any snapshot reaches the log's base, so an acknowledgement from there on ends the wait. */
  awaitSnapshot(baseIndex: number): void {
    this.flow = { kind: "snapshot", ticksLeft: undefined };
    this.next = baseIndex + 1;
    this.match = 0;
    this.toldCommit = 0;
  }
}
