// The dialling end of a call to a peer. Each call has a connection of its own, and tries only once.
import type { Socket } from "node:net";
import { Channel, Metadata } from "@grpc/grpc-js";
import { joined } from "../../base/bytes.ts";
import { PLAIN_CHANNEL, SocketCredentials, dialFailure } from "../../base/dialling.ts";
import { PeerError } from "../../member/peer-network.ts";
import { Code } from "../../wire/errors.ts";
import type { Status } from "../calls.ts";
import { keepaliveOptions } from "../grpc-server.ts";
import type { Keepalive } from "../grpc-server.ts";
import { hostOf, portOf } from "../listeners.ts";
import { neverBlocking } from "../sockets.ts";
import type { Pipe } from "./link.ts";
import { decodeFrame, encodeFrames, fetchPath, windowBytes } from "./protocol.ts";

export interface DialOptions {
  /** Who dials, as peer.proto spells it. */
  readonly dialler: string;
  readonly maxMessageBytes: number;
  readonly keepalive: Keepalive;
  readonly secure: (socket: Socket, host: string) => Promise<Socket>;
  /** A link carries frames both ways, so dialling without TLS would let anyone speak. */
  readonly httpsOnly: boolean;
}

export interface DialListener {
  onMessage(message: Buffer): void;
  /** It follows the last message. */
  onEnd(status: Status): void;
}

export interface DialledCall extends Pipe {
  /** Asks for one more message. */
  read(): void;
}

/** Starts a call whose first message holds `firstFrame`. The listener is never called at once. */
export function dial(
  peerUrl: string,
  path: string,
  firstFrame: Buffer,
  options: DialOptions,
  listener: DialListener,
): DialledCall {
  const url = URL.parse(peerUrl);
  const isSecure = url?.protocol === "https:";
  if (!isSecure && (url?.protocol !== "http:" || options.httpsOnly)) {
    const details = options.httpsOnly
      ? "peer certificates are required, but the URL is not https"
      : "the URL is not http or https";
    setImmediate(() => listener.onEnd({ code: Code.Unavailable, details }));
    return { read: () => {}, write: () => {}, cut: () => {} };
  }
  // Closing a channel waits for the peer, which may be frozen. Its sockets do not have to.
  const sockets: Socket[] = [];
  let isCut = false;
  const credentials = new SocketCredentials(isSecure, async (socket) => {
    sockets.push(socket);
    if (isCut) socket.destroy();
    const ready = isSecure ? await options.secure(socket, hostOf(url)) : socket;
    // Flow control keeps the unsent bytes well below this. A fetch sends next to nothing.
    return path === fetchPath ? ready : (neverBlocking(ready, 2 * windowBytes) as Socket);
  });
  const channel = new Channel(`dns:${url.hostname}:${portOf(url)}`, credentials, {
    ...PLAIN_CHANNEL,
    "grpc.primary_user_agent": options.dialler,
    "grpc.max_receive_message_length": options.maxMessageBytes,
    "grpc-node.flow_control_window": windowBytes,
    ...keepaliveOptions(options.keepalive),
  });
  const call = channel.createCall(path, Infinity, null, null, null);
  call.start(new Metadata(), {
    onReceiveMetadata: () => {},
    onReceiveMessage: (message: Buffer) => listener.onMessage(message),
    onReceiveStatus: (status) => listener.onEnd(status),
  });
  // Until the call has a connection, it holds a single message. The reply comes later than that.
  call.sendMessageWithContext({}, encodeFrames([firstFrame], options.dialler));
  if (path === fetchPath) call.halfClose();
  return {
    read: () => call.startRead(),
    write: (parts, callback) => call.sendMessageWithContext({ callback }, joined(parts)),
    cut() {
      isCut = true;
      call.cancelWithStatus(Code.Canceled as number, "closed by this member");
      channel.close();
      for (const socket of sockets) socket.destroy();
    },
  };
}

/** Tries each URL in turn, until one has begun to answer. */
export async function* fetchFrom(
  peerUrls: readonly string[],
  request: Buffer,
  options: FetchOptions,
): AsyncGenerator<Buffer> {
  let failure = new PeerError("the peer has no URL");
  for (const url of peerUrls) {
    let begun = false;
    try {
      for await (const chunk of fetchOnce(url, request, options)) {
        begun = true;
        yield chunk;
      }
      return;
    } catch (error) {
      if (begun || !(error instanceof Unreachable)) throw error;
      failure = error;
    }
  }
  throw failure;
}

export interface FetchOptions extends DialOptions {
  readonly stallMs: number;
  /** Holds a way to stop each fetch that is in progress. */
  readonly running: Set<() => void>;
}

class Unreachable extends PeerError {}

async function* fetchOnce(
  url: string,
  request: Buffer,
  options: FetchOptions,
): AsyncGenerator<Buffer> {
  const arrived: (Buffer | Status)[] = [];
  let wake = (): void => {};
  const push = (item: Buffer | Status): void => {
    arrived.push(item);
    wake();
  };
  const call = dial(url, fetchPath, request, options, { onMessage: push, onEnd: push });
  const stalled = { code: Code.Unavailable, details: `nothing came for ${options.stallMs} ms` };
  const stop = (): void => call.cut();
  options.running.add(stop);
  try {
    for (;;) {
      if (arrived.length === 0) {
        const timer = setTimeout(push, options.stallMs, stalled);
        await new Promise<void>((resolve) => {
          wake = resolve;
          call.read();
        });
        clearTimeout(timer);
      }
      const next = arrived.shift() ?? stalled;
      if (Buffer.isBuffer(next)) yield decodeFrame(next);
      else if (next.code === Code.OK) return;
      else if (next.code === Code.Aborted) throw new PeerError(next.details);
      else throw new Unreachable(`cannot fetch from ${url}: ${reasonOf(next)}`);
    }
  } finally {
    options.running.delete(stop);
    stop();
  }
}

/** The cause, without the wrapping that grpc-js puts around a failure to connect. */
export function reasonOf({ details }: Status): string {
  return dialFailure(details) || "the peer closed the link";
}
