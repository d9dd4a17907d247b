// Keeps one link dialled to one peer.
import type { Logger } from "../../base/logger.ts";
import { PeerError } from "../../member/peer-network.ts";
import type { PeerHost } from "../../member/peer-network.ts";
import { formatId } from "../../membership/roster.ts";
import type { MemberId } from "../../raft/types.ts";
import { onFrames } from "./connection.ts";
import type { Connection } from "./connection.ts";
import { dial } from "./dial.ts";
import type { DialOptions } from "./dial.ts";
import { Kind } from "./packets.ts";

export interface DiallerOptions extends DialOptions {
  readonly logger: Logger;
  /** A peer that stays unreachable for this long gets one warning. */
  readonly warnAfterMs: number;
}

const FIRST_BACKOFF_MS = 10;
const LAST_BACKOFF_MS = 500;

type State =
  | { readonly kind: "waiting"; readonly timer: NodeJS.Timeout }
  | { readonly kind: "dialling"; readonly attempt: AbortController }
  | { readonly kind: "linked"; readonly since: number }
  | { readonly kind: "stopped" };

export class Dialler {
  urls: readonly string[] = [];
  readonly #peer: MemberId;
  readonly #host: PeerHost;
  readonly #options: DiallerOptions;
  readonly #onLink: (link: Connection) => void;
  #state: State;
  #attempts = 0;
  #backoffMs = FIRST_BACKOFF_MS;
  #downSince = performance.now();
  #warned = false;

  /** `onLink` takes the link over, and must call `onLinkClosed` when it closes. */
  constructor(
    peer: MemberId,
    host: PeerHost,
    options: DiallerOptions,
    onLink: (link: Connection) => void,
  ) {
    this.#peer = peer;
    this.#host = host;
    this.#options = options;
    this.#onLink = onLink;
    this.#state = { kind: "waiting", timer: setTimeout(() => this.#dial(), 0) };
  }

  /** The peer has shown that it is up. */
  hurry(): void {
    if (this.#state.kind !== "waiting") return;
    clearTimeout(this.#state.timer);
    this.#dial();
  }

  onLinkClosed(): void {
    if (this.#state.kind !== "linked") return;
    this.#downSince = performance.now();
    // A link that closes as soon as it opens must not be redialled in a tight loop.
    if (this.#downSince - this.#state.since > LAST_BACKOFF_MS) this.#backoffMs = FIRST_BACKOFF_MS;
    this.#wait();
  }

  /** A link that is already up stays up. */
  stop(): void {
    const state = this.#state;
    this.#state = { kind: "stopped" };
    if (state.kind === "waiting") clearTimeout(state.timer);
    if (state.kind === "dialling") state.attempt.abort();
  }

  #wait(): void {
    const timer = setTimeout(() => this.#dial(), this.#backoffMs * (0.5 + Math.random() / 2));
    this.#backoffMs = Math.min(2 * this.#backoffMs, LAST_BACKOFF_MS);
    this.#state = { kind: "waiting", timer };
  }

  #dial(): void {
    const url = this.urls[this.#attempts++ % this.urls.length] ?? "";
    const attempt = new AbortController();
    this.#state = { kind: "dialling", attempt };
    dial(url, Kind.Link, this.#options, attempt.signal).then(
      (link) => this.#greet(url, link),
      (error: PeerError) => this.#onFailed(url, error.message),
    );
  }

  #greet(url: string, link: Connection): void {
    const timer = setTimeout(() => link.close("no answer"), this.#options.handshakeTimeoutMs);
    const onReply = (reply: Buffer): void => {
      if (!this.#host.acceptReply(this.#peer, reply)) throw new PeerError("greeting refused");
      clearTimeout(timer);
      this.#onLinked(url, link);
    };
    link.listener = onFrames(onReply, (reason) => {
      clearTimeout(timer);
      this.#onFailed(url, reason);
    });
    link.send(Kind.Frame, this.#host.greet(this.#peer));
  }

  #onLinked(url: string, link: Connection): void {
    if (this.#warned) {
      this.#options.logger.info({ peer: formatId(this.#peer), url }, "peer is reachable again");
    }
    this.#warned = false;
    this.#state = { kind: "linked", since: performance.now() };
    this.#onLink(link);
  }

  #onFailed(url: string, reason: string): void {
    if (this.#state.kind === "stopped") return;
    if (!this.#warned && performance.now() - this.#downSince >= this.#options.warnAfterMs) {
      this.#warned = true;
      this.#options.logger.warn(
        { peer: formatId(this.#peer), url, reason },
        "peer is unreachable; start it, or check its peer URL, the network and TLS",
      );
    }
    this.#wait();
  }
}
