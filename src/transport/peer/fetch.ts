// Both ends of a fetch: one request, and an answer that is made only as fast as it is read.
import { PeerError } from "../../member/peer-network.ts";
import { NO_BYTES } from "../../wire/protobuf.ts";
import type { Connection } from "./connection.ts";
import { dial } from "./dial.ts";
import type { DialOptions } from "./dial.ts";
import { Kind } from "./packets.ts";

export interface FetchOptions extends DialOptions {
  /** A fetch fails when either end has waited this long for the other. */
  readonly stallMs: number;
}

/** Tries each URL in turn, until one has begun to answer. */
export async function* fetchFrom(
  peerUrls: readonly string[],
  request: Buffer,
  options: FetchOptions,
  signal: AbortSignal,
): AsyncGenerator<Buffer> {
  let failure = "the peer has no URL";
  for (const url of peerUrls) {
    let hasBegun = false;
    try {
      const connection = await dial(url, Kind.Fetch, options, signal);
      connection.send(Kind.Frame, request);
      for await (const [kind, content] of packetsOf(connection, options.stallMs)) {
        hasBegun = true;
        if (kind === Kind.Frame) {
          yield content;
          continue;
        }
        if (kind !== Kind.End) throw new PeerError("the answer is malformed");
        if (content.length === 0) return;
        failure = content.toString();
        break;
      }
    } catch (error) {
      if (!(error instanceof PeerError)) throw error;
      failure = `cannot fetch from ${url}: ${error.message}`;
    }
    if (hasBegun) break;
  }
  throw new PeerError(failure);
}

/** Ends only by throwing, or when the caller has had enough. */
async function* packetsOf(connection: Connection, stallMs: number): AsyncGenerator<[Kind, Buffer]> {
  const arrived: ([Kind, Buffer] | PeerError)[] = [];
  let wake = (): void => {};
  const push = (item: [Kind, Buffer] | PeerError): void => {
    arrived.push(item);
    connection.pause();
    wake();
  };
  connection.listener = {
    onPacket: (...packet) => push(packet),
    onClose: (reason) => push(new PeerError(reason)),
  };
  try {
    for (;;) {
      if (arrived.length === 0) {
        const timer = setTimeout(() => connection.close(`nothing came for ${stallMs} ms`), stallMs);
        connection.resume();
        await new Promise<void>((resolve) => (wake = resolve));
        clearTimeout(timer);
      }
      const next = arrived.shift()!;
      if (next instanceof PeerError) throw next;
      yield next;
    }
  } finally {
    connection.close("the fetch is over");
  }
}

/** The asker hangs up once it has read the end. Until then, an answer holds on to disk space. */
export async function sendAnswer(
  connection: Connection,
  answer: () => AsyncIterable<Buffer>,
  stallMs: number,
): Promise<void> {
  try {
    for await (const chunk of answer()) {
      connection.send(Kind.Frame, chunk);
      // An asker whose disk hangs still sends pings.
      const timer = setTimeout(() => connection.close(`nothing went for ${stallMs} ms`), stallMs);
      await connection.room();
      clearTimeout(timer);
      if (connection.isClosed) return;
    }
    connection.send(Kind.End, NO_BYTES);
  } catch (error) {
    if (!(error instanceof PeerError)) throw error;
    connection.send(Kind.End, Buffer.from(error.message || "refused"));
  }
}
