// Listening sockets: one for each address that a list of URLs names.
import { once } from "node:events";
import { createServer } from "node:net";
import type { AddressInfo, Server, Socket } from "node:net";
import type { Logger } from "../base/logger.ts";
import { OperatorError } from "../base/operator-error.ts";
import { hostOf, portOf } from "../base/urls.ts";
import { connectionsWithin } from "./file-shares.ts";
import { refuser } from "./refusals.ts";
import type { TlsOptions } from "./tls/options.ts";

/** A connection that has not finished its handshake by then is closed. */
export const DEFAULT_HANDSHAKE_TIMEOUT_MS = 10_000;

export interface ListenOptions {
  readonly logger: Logger;
  /** For the URLs that are https. */
  readonly tls?: TlsOptions | undefined;
  readonly handshakeTimeoutMs?: number | undefined;
}

export interface Acceptor {
  /** What TLS offers by ALPN, best first. */
  readonly protocols: string[];
  /** The part of the limit on open files that its connections may take. */
  readonly fileShare: number;
  readonly accept: (socket: Socket) => void;
}

export interface Listeners {
  /** The URLs that were asked for, with the chosen port in place of port 0. */
  readonly urls: readonly URL[];
  stopAccepting(): void;
  /** Gives the connections `graceMs` to close by themselves, then cuts them. */
  close(graceMs: number): Promise<void>;
}

export async function listen(
  urls: readonly URL[],
  options: ListenOptions,
  acceptor: Acceptor,
): Promise<Listeners> {
  const secureUrl = urls.find((url) => url.protocol === "https:");
  const acceptTls = secureUrl && (await loadTls(secureUrl, options, acceptor));
  const servers = new Map<string, Server>();
  const sockets = new Set<Socket>();
  const limit = connectionsWithin(acceptor.fileShare);
  const tooMany = `${limit} connections are open; close some, or raise the limit on open files`;
  const refuse = refuser(options.logger);

  async function bind(url: URL, host: string, port: number): Promise<number> {
    if (servers.has(`${url.protocol}${host}:${port}`)) return port;
    const server = createServer({ noDelay: true, keepAlive: true, keepAliveInitialDelay: 30_000 });
    server.on("connection", (socket) => {
      if (sockets.size >= limit) return refuse(socket, tooMany);
      sockets.add(socket);
      socket.on("close", () => sockets.delete(socket));
      socket.on("error", () => socket.destroy());
      (url.protocol === "https:" ? acceptTls : acceptor.accept)?.(socket);
    });
    await once(server.listen({ host, port, backlog: 4096 }), "listening");
    server.on("error", (error) =>
      options.logger.warn({ url: url.origin, reason: error.message }, "cannot accept a connection"),
    );
    const bound = (server.address() as AddressInfo).port;
    servers.set(`${url.protocol}${host}:${bound}`, server);
    return bound;
  }

  async function open(url: URL): Promise<URL> {
    if (!/^https?:$/.test(url.protocol)) throw new Error("the scheme must be http or https");
    const bothLoopbacks = url.hostname === "localhost";
    const port = await bind(url, bothLoopbacks ? "127.0.0.1" : hostOf(url), portOf(url));
    if (bothLoopbacks) await bind(url, "::1", port).catch(unlessIpv6IsMissing);
    return Object.assign(new URL(url), { port: String(port) });
  }

  function stopAccepting(): void {
    for (const server of servers.values()) server.close();
    servers.clear();
  }

  async function close(graceMs: number): Promise<void> {
    stopAccepting();
    const cut = setTimeout(() => sockets.forEach((socket) => socket.destroy()), graceMs);
    await Promise.all([...sockets].map((socket) => new Promise((go) => socket.once("close", go))));
    clearTimeout(cut);
  }

  const bound: URL[] = [];
  for (const url of urls) {
    try {
      bound.push(await open(url));
    } catch (error) {
      await close(0);
      throw new OperatorError(`cannot listen on ${url.href.replace(/\/$/, "")}: ${explain(error)}`);
    }
  }
  return { urls: bound, stopAccepting, close };
}

async function loadTls(
  url: URL,
  { tls, logger, handshakeTimeoutMs = DEFAULT_HANDSHAKE_TIMEOUT_MS }: ListenOptions,
  acceptor: Acceptor,
): Promise<(socket: Socket) => void> {
  if (tls?.certFile === undefined) {
    throw new OperatorError(`cannot listen on ${url.origin}: name a certificate file and its key`);
  }
  const { TlsFiles } = await import("./tls/files.ts");
  const { tlsAcceptor } = await import("./tls/handshake.ts");
  return tlsAcceptor(new TlsFiles(tls, logger), { ...acceptor, handshakeTimeoutMs, logger });
}

function unlessIpv6IsMissing(error: NodeJS.ErrnoException): void {
  if (error.code !== "EADDRNOTAVAIL" && error.code !== "EAFNOSUPPORT") throw error;
}

function explain(error: unknown): string {
  const { code, message } = error as NodeJS.ErrnoException;
  switch (code) {
    case "EADDRINUSE":
      return "the port is in use; stop the program that holds it, or choose another port";
    case "EADDRNOTAVAIL":
    case "ENOTFOUND":
      return "this machine has no such address; use one of its own, or 0.0.0.0 for all";
    case "EACCES":
      return "this user may not open that port; choose one above 1023";
    default:
      return message;
  }
}
