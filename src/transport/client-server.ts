// The client port: gRPC and HTTP/1.1 side by side, told apart by a connection's first bytes.
import type { IncomingMessage } from "node:http";
import type { Socket } from "node:net";
import type { HttpRoutes } from "../api/http.ts";
import type { Handler, Handlers } from "../api/service.ts";
import { MiB } from "../base/bytes.ts";
import { etcdError } from "../wire/errors.ts";
import { MESSAGE_SLACK_BYTES } from "../wire/frame.ts";
import { methods } from "../wire/schema.ts";
import type { MethodName } from "../wire/schema.ts";
import { Calls } from "./calls/calls.ts";
import type { Endpoint } from "./calls/open-call.ts";
import { FILE_SHARES } from "./file-shares.ts";
import { Uploads } from "./gateway/uploads.ts";
import { GrpcServer } from "./grpc-server.ts";
import { healthHandlers, HEALTH_SERVICE } from "./health.ts";
import { createHttpServer } from "./http-server.ts";
import type { Gateway } from "./http-server.ts";
import { DEFAULT_HANDSHAKE_TIMEOUT_MS, listen } from "./listeners.ts";
import type { ListenOptions } from "./listeners.ts";
import type { Traffic } from "./metrics/traffic.ts";
import { mendAuthority } from "./old-go-clients.ts";
import { commonNameOf, isTls, peek } from "./sockets.ts";
import type { Keepalive } from "./sockets.ts";
import type { WebAccess } from "./web-pages.ts";

export interface ClientServerOptions extends ListenOptions {
  readonly urls: readonly URL[];
  readonly handlers: Handlers;
  readonly routes: HttpRoutes;
  readonly maxRequestBytes: number;
  /** For each connection. */
  readonly maxConcurrentStreams?: number | undefined;
  readonly keepalive?: Keepalive | undefined;
  readonly traffic?: Traffic | undefined;
  /** The JSON gateway is on unless this is false. */
  readonly gateway?: boolean | undefined;
  readonly webAccess?: WebAccess | undefined;
  /** While it is, the gateway refuses certificates that name a user, as etcd does. */
  readonly isAuthEnabled?: (() => boolean) | undefined;
  /** How long `close` waits for unary calls. */
  readonly drainMs?: number | undefined;
}

export interface RunningServer {
  /** The URLs that were asked for, with the chosen port in place of port 0. */
  readonly urls: readonly URL[];
  close(): Promise<void>;
}

const DEFAULT_MAX_CONCURRENT_STREAMS = 20_000;
const MAX_ARRIVING_BYTES = 128 * MiB;
const DEFAULT_DRAIN_MS = 1000;
/** Time for the last statuses to reach their clients. */
const FAREWELL_MS = 200;

export async function serveClients(options: ClientServerOptions): Promise<RunningServer> {
  const { handshakeTimeoutMs = DEFAULT_HANDSHAKE_TIMEOUT_MS } = options;
  const maxMessageBytes = options.maxRequestBytes + MESSAGE_SLACK_BYTES;
  const certificatesNameUsers = options.tls?.clientCertAuth === true;
  const maxConcurrentStreams = options.maxConcurrentStreams ?? DEFAULT_MAX_CONCURRENT_STREAMS;
  const calls = new Calls();
  const grpc = new GrpcServer({
    maxMessageBytes,
    maxStreams: maxConcurrentStreams,
    maxArrivingBytes: Math.max(MAX_ARRIVING_BYTES, 2 * maxMessageBytes),
    windowBytes: 2 * MiB,
    keepalive: options.keepalive,
    handshakeTimeoutMs,
    certificatesNameUsers,
  });

  function add(service: string, name: string, handler: Handler, requestStream = false): Endpoint {
    const streamType = requestStream ? "bidi_stream" : "server_stream";
    const traffic = options.traffic?.method({
      grpc_type: handler.kind === "unary" ? "unary" : streamType,
      grpc_service: service,
      grpc_method: name,
    });
    const endpoint = { handler, requestStream, traffic };
    grpc.add(`/${service}/${name}`, (call, connection) => calls.serve(endpoint, call, connection));
    return endpoint;
  }

  const endpoints = new Map<MethodName, Endpoint>();
  for (const { service, name, requestStream } of Object.values(methods)) {
    const handler = options.handlers[name];
    if (handler !== undefined) endpoints.set(name, add(service, name, handler, requestStream));
  }
  for (const [name, handler] of Object.entries(healthHandlers)) add(HEALTH_SERVICE, name, handler);

  const namesUser = ({ socket }: IncomingMessage): boolean =>
    certificatesNameUsers && options.isAuthEnabled?.() === true && Boolean(commonNameOf(socket));
  const uploads = new Uploads(MAX_ARRIVING_BYTES);
  // Most members never need the gateway, so it loads at its first request.
  let loaded: typeof import("./gateway/gateway.ts") | undefined;
  const gateway: Gateway = async (...request) => {
    loaded ??= await import("./gateway/gateway.ts");
    loaded.serveJson({ calls, endpoints, maxMessageBytes, uploads, namesUser }, ...request);
  };
  const http = createHttpServer({
    routes: options.routes,
    gateway: options.gateway === false ? undefined : gateway,
    webAccess: options.webAccess,
    handshakeTimeoutMs,
  });

  let closing = false;
  function route(socket: Socket, isGrpc: boolean): void {
    const handOver = (): void => {
      if (closing) socket.destroy();
      else if (isGrpc) grpc.accept(socket);
      else http.emit("connection", socket);
    };
    const opening = { timeoutMs: handshakeTimeoutMs, maxConcurrentStreams };
    if (isGrpc) mendAuthority(socket, opening, handOver);
    else handOver();
  }

  const hasData = endpoints.size > 0;
  const listeners = await listen(options.urls, options, {
    // A client that offers both, such as curl, wants HTTP. gRPC clients offer only h2.
    protocols: ["http/1.1", "h2"],
    fileShare: hasData ? FILE_SHARES.clients : FILE_SHARES.metrics,
    accept(socket) {
      if (isTls(socket)) route(socket, socket.alpnProtocol === "h2");
      else peek(socket, handshakeTimeoutMs, (start) => route(socket, start === "PRI"));
    },
  });

  const plainUrl = options.urls.find((url) => url.protocol === "http:");
  if (hasData && plainUrl !== undefined && options.tls?.trustedCaFile !== undefined) {
    options.logger.warn(
      { url: plainUrl.origin },
      "this URL is not https, so it needs no certificate",
    );
  }

  async function close(): Promise<void> {
    closing = true;
    listeners.stopAccepting();
    grpc.drain();
    await calls.close(etcdError("stopped"), options.drainMs ?? DEFAULT_DRAIN_MS);
    http.close();
    await listeners.close(FAREWELL_MS);
  }
  return { urls: listeners.urls, close };
}

export interface MetricsServerOptions extends ListenOptions {
  readonly urls: readonly URL[];
  readonly routes: HttpRoutes;
}

/** A port for probes and scrapers: the routes and gRPC's health service, and no way to the data. */
export function serveMetrics(options: MetricsServerOptions): Promise<RunningServer> {
  return serveClients({ ...options, handlers: {}, gateway: false, maxRequestBytes: 0 });
}
