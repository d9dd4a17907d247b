// The peer port. Every member dials every other, so a pair usually has two links, and each works
// in both directions. A member sends on the older one, which both ends agree on unless they dialled
// at the same moment. When either link closes, so does the other. Between `onConnected` and
// `onClosed`, frames therefore arrive in order and without gaps.
import type { Socket } from "node:net";
import { OperatorError } from "../base/operator-error.ts";
import { PeerError } from "../member/peer-network.ts";
import type { PeerAddress, PeerHost, PeerNetwork } from "../member/peer-network.ts";
import { formatId } from "../membership/roster.ts";
import type { MemberId } from "../raft/types.ts";
import type { RunningServer } from "./client-server.ts";
import { crash } from "./crash.ts";
import { FILE_SHARES } from "./file-shares.ts";
import { listen } from "./listeners.ts";
import type { Listeners, ListenOptions } from "./listeners.ts";
import { Traffic } from "./metrics/traffic.ts";
import { Connection, onFrames } from "./peer/connection.ts";
import { Dialler } from "./peer/dialler.ts";
import type { DiallerOptions } from "./peer/dialler.ts";
import { fetchFrom, sendAnswer } from "./peer/fetch.ts";
import type { FetchOptions } from "./peer/fetch.ts";
import { ALPN_NAME, Kind } from "./peer/packets.ts";
import type { Keepalive } from "./sockets.ts";
import type { TlsFiles } from "./tls/files.ts";
import { filesOf, restrictsCallers } from "./tls/options.ts";

export interface PeerNetworkOptions extends ListenOptions {
  readonly listenUrls: readonly URL[];
  /** The largest frame, or chunk of a fetch, that must get through. */
  readonly maxFrameBytes: number;
  /** This member's name, which it shows when it dials. */
  readonly name?: string;
  readonly traffic?: Traffic;
  /** A link with more than this waiting is closed. */
  readonly maxUnsentBytes?: number;
  readonly keepalive?: Keepalive;
  /** A fetch fails when it has waited this long for its next chunk. */
  readonly stallMs?: number;
  /** A peer that stays unreachable for this long gets one warning. */
  readonly warnAfterMs?: number;
}

export async function openPeerNetwork(
  options: PeerNetworkOptions,
): Promise<PeerNetwork & RunningServer> {
  const plainUrl = options.listenUrls.find((url) => url.protocol === "http:");
  if (plainUrl !== undefined && restrictsCallers(options.tls)) {
    throw new OperatorError(
      `peer certificates are required, but ${plainUrl.origin} would let anyone in; make it https`,
    );
  }
  // A cluster that is moving to TLS must dial https peers before it listens that way itself.
  if (plainUrl !== undefined && options.tls?.trustedCaFile !== undefined) {
    options.logger.warn(
      { url: plainUrl.origin },
      "this peer URL is not https, so anyone who reaches it can fetch the whole state",
    );
  }
  const network = new TcpPeerNetwork(options, await tlsDialler(options));
  await network.listen(options);
  return network;
}

/** TLS loads at the start if there are files to check, or else for the first https peer. */
async function tlsDialler({ tls = {}, logger }: ListenOptions): Promise<DiallerOptions["secure"]> {
  let files: TlsFiles | undefined;
  const loadFiles = async (): Promise<TlsFiles> =>
    (files ??= new (await import("./tls/files.ts")).TlsFiles(tls, logger));
  if (filesOf(tls).length > 0) await loadFiles();
  return async (socket: Socket, host) => {
    const { connectTls } = await import("./tls/handshake.ts");
    return connectTls(socket, host, ALPN_NAME, await loadFiles());
  };
}

interface PeerLink {
  readonly link: Connection;
  /** Undefined if the peer dialled. */
  readonly dialler: Dialler | undefined;
}

/** Time for the last frames, such as a leader's hand-over, to leave. */
const FAREWELL_MS = 20;

class TcpPeerNetwork implements PeerNetwork, RunningServer {
  readonly #options: DiallerOptions & FetchOptions;
  readonly #traffic: Traffic;
  readonly #closing = new AbortController();
  readonly #diallers = new Map<MemberId, Dialler>();
  /** Oldest first. */
  readonly #links = new Map<MemberId, PeerLink[]>();
  #listeners: Listeners | undefined;
  #peers: readonly PeerAddress[] = [];
  /** Set from `start` until `close`. */
  #host: PeerHost | undefined;

  constructor(options: PeerNetworkOptions, secure: DiallerOptions["secure"]) {
    this.#traffic = options.traffic ?? new Traffic();
    this.#options = {
      secure,
      httpsOnly: restrictsCallers(options.tls),
      logger: options.logger,
      name: options.name ?? "",
      maxFrameBytes: options.maxFrameBytes,
      maxUnsentBytes: options.maxUnsentBytes ?? 64 * 1024 * 1024 + 2 * options.maxFrameBytes,
      keepalive: options.keepalive ?? { intervalMs: 1000, timeoutMs: 5000 },
      handshakeTimeoutMs: options.handshakeTimeoutMs ?? 3000,
      stallMs: options.stallMs ?? 30_000,
      warnAfterMs: options.warnAfterMs ?? 5000,
    };
  }

  get urls(): readonly URL[] {
    return this.#listeners?.urls ?? [];
  }

  async listen(options: PeerNetworkOptions): Promise<void> {
    const accept = (socket: Socket): void => this.#accept(new Connection(socket, this.#options));
    this.#listeners = await listen(options.listenUrls, options, {
      protocols: [ALPN_NAME],
      fileShare: FILE_SHARES.peers,
      accept,
    });
  }

  start(host: PeerHost): void {
    this.#host = host;
    this.setPeers(this.#peers);
  }

  setPeers(peers: readonly PeerAddress[]): void {
    this.#peers = peers;
    for (const [id, dialler] of this.#diallers) {
      if (peers.some((peer) => peer.id === id)) continue;
      dialler.stop();
      this.#diallers.delete(id);
    }
    if (this.#host === undefined) return;
    for (const { id, peerUrls } of peers) {
      (this.#diallers.get(id) ?? this.#startDialling(id, this.#host)).urls = peerUrls;
    }
  }

  send(to: MemberId, frame: Buffer): void {
    const link = this.#links.get(to)?.[0]?.link;
    const traffic = this.#traffic.peer(to);
    if (link === undefined) traffic.sendFailures++;
    else traffic.bytesSent += frame.length;
    link?.send(Kind.Frame, frame);
  }

  fetch(peerUrls: readonly string[], request: Buffer): AsyncIterable<Buffer> {
    return fetchFrom(peerUrls, request, this.#options, this.#closing.signal);
  }

  async close(): Promise<void> {
    this.#host = undefined;
    this.#listeners?.stopAccepting();
    this.setPeers([]);
    this.#closing.abort();
    if (this.#links.size > 0) await new Promise((resolve) => setTimeout(resolve, FAREWELL_MS));
    for (const peer of this.#links.keys()) this.#disconnect(peer, "this member is stopping");
    await this.#listeners?.close(0);
  }

  #startDialling(peer: MemberId, host: PeerHost): Dialler {
    const dialler: Dialler = new Dialler(peer, host, this.#options, (link) =>
      this.#adopt(peer, { link, dialler }),
    );
    this.#diallers.set(peer, dialler);
    return dialler;
  }

  #accept(connection: Connection): void {
    // A refused dialler hangs up once it has read the reply. This also covers one that does not.
    const { handshakeTimeoutMs, stallMs } = this.#options;
    const timer = setTimeout(() => connection.close("not admitted"), handshakeTimeoutMs);
    const stopTimer = (): void => clearTimeout(timer);
    const onPurpose = (purpose: Kind): void => {
      if (purpose !== Kind.Link && purpose !== Kind.Fetch) throw new PeerError("it is no peer");
      connection.listener = onFrames((frame) => {
        const host = this.#host;
        if (host === undefined) throw new PeerError("this member is not running");
        connection.listener = onFrames(() => {}, stopTimer);
        if (purpose === Kind.Link && !this.#answerGreeting(connection, frame, host)) return;
        stopTimer();
        if (purpose !== Kind.Fetch) return;
        sendAnswer(connection, () => host.serve(frame), stallMs).catch(crash);
      }, stopTimer);
    };
    connection.listener = { onPacket: onPurpose, onClose: stopTimer };
  }

  /** Tells whether the link was admitted. */
  #answerGreeting(link: Connection, greeting: Buffer, host: PeerHost): boolean {
    const { reply, peer } = host.answerGreeting(greeting);
    link.send(Kind.Frame, reply);
    if (peer === undefined) return false;
    link.trust();
    link.roundTrips = this.#traffic.peer(peer).roundTrips;
    this.#adopt(peer, { link, dialler: undefined });
    this.#diallers.get(peer)?.hurry();
    return true;
  }

  #adopt(peer: MemberId, added: PeerLink): void {
    // A peer dials again only when it has lost its links, though no word of that came here.
    const dialledIn = ({ dialler }: PeerLink): boolean => dialler === undefined;
    if (dialledIn(added) && this.#links.get(peer)?.some(dialledIn) === true) {
      this.#disconnect(peer, "the peer dialled again");
    }
    const links = [...(this.#links.get(peer) ?? []), added];
    this.#links.set(peer, links);
    const traffic = this.#traffic.peer(peer);
    traffic.connected = true;
    const onFrame = (frame: Buffer): void => {
      traffic.bytesReceived += frame.length;
      this.#host?.onFrame(peer, frame);
    };
    added.link.listener = onFrames(onFrame, (reason) => {
      added.dialler?.onLinkClosed();
      this.#disconnect(peer, reason);
    });
    if (links.length === 1) this.#host?.onConnected(peer);
  }

  #disconnect(peer: MemberId, reason: string): void {
    const links = this.#links.get(peer);
    if (links === undefined) return;
    this.#links.delete(peer);
    const traffic = this.#traffic.peer(peer);
    traffic.connected = false;
    traffic.disconnections++;
    for (const { link } of links) link.close(reason);
    this.#options.logger.debug({ peer: formatId(peer), reason }, "link to peer closed");
    this.#host?.onClosed(peer);
  }
}
