// Opens a connection to a peer. It tries only once.
import { addAbortListener, once } from "node:events";
import { connect } from "node:net";
import type { Socket } from "node:net";
import { hostOf, portOf } from "../../base/urls.ts";
import { PeerError } from "../../member/peer-network.ts";
import { Connection } from "./connection.ts";
import type { ConnectionOptions } from "./connection.ts";
import type { Kind } from "./packets.ts";

export interface DialOptions extends ConnectionOptions {
  /** This member's. */
  readonly name: string;
  readonly secure: (socket: Socket, host: string) => Promise<Socket>;
  /** A link carries frames both ways, so dialling without TLS would let anyone speak. */
  readonly httpsOnly: boolean;
  readonly handshakeTimeoutMs: number;
}

/** Fails with a `PeerError`. Aborting closes the connection, at any stage. */
export async function dial(
  peerUrl: string,
  purpose: Kind.Link | Kind.Fetch,
  options: DialOptions,
  signal: AbortSignal,
): Promise<Connection> {
  const url = URL.parse(peerUrl);
  const isSecure = url?.protocol === "https:";
  if (!isSecure && options.httpsOnly) {
    throw new PeerError("peer certificates are required, but the URL is not https");
  }
  if (!isSecure && url?.protocol !== "http:") throw new PeerError("the URL is not http or https");
  const plain = connect({ host: hostOf(url), port: portOf(url), noDelay: true });
  // Given the signal itself, Node 20 would leave a listener on it for good.
  const listening = addAbortListener(signal, () => plain.destroy(new Error("it was called off")));
  plain.once("close", () => listening[Symbol.dispose]());
  // TLS may still be loading when the socket fails, so the failure is awaited beside it.
  const failed = new Promise<never>((_, reject) => plain.on("error", reject));
  const opened = once(plain, "connect").then(() =>
    isSecure ? options.secure(plain, hostOf(url)) : plain,
  );
  const timer = setTimeout(() => plain.destroy(new Error("no answer")), options.handshakeTimeoutMs);
  try {
    const connection = new Connection(await Promise.race([opened, failed]), options);
    connection.trust();
    connection.send(purpose, Buffer.from(`quorate-peer/${encodeURIComponent(options.name)};`));
    return connection;
  } catch (error) {
    plain.destroy();
    throw new PeerError(reasonOf(error as Error));
  } finally {
    clearTimeout(timer);
  }
}

/** A name with several addresses fails with an error for each. */
function reasonOf(error: Error): string {
  return error instanceof AggregateError ? reasonOf(error.errors[0] as Error) : error.message;
}
