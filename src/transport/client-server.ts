// The client port: gRPC and HTTP/1.1 side by side, told apart by a connection's first bytes.
import type { Socket } from "node:net";
import type { HttpRoutes } from "../api/http.ts";
import type { Handlers } from "../api/service.ts";
import { etcdError } from "../wire/errors.ts";
import { methods } from "../wire/schema.ts";
import { Calls } from "./calls.ts";
import { GrpcServer } from "./grpc-server.ts";
import type { Keepalive } from "./grpc-server.ts";
import { createHttpServer } from "./http-server.ts";
import { defaultHandshakeTimeoutMs, listen } from "./listeners.ts";
import type { ListenOptions } from "./listeners.ts";

export interface ClientServerOptions extends ListenOptions {
  readonly urls: readonly URL[];
  readonly handlers: Handlers;
  readonly routes: HttpRoutes;
  readonly maxRequestBytes: number;
  /** For each connection. */
  readonly maxConcurrentStreams?: number | undefined;
  readonly keepalive?: Keepalive | undefined;
  /** How long `close` waits for unary calls. */
  readonly drainMs?: number | undefined;
}

export interface RunningServer {
  /** The URLs that were asked for, with the chosen port in place of port 0. */
  readonly urls: readonly URL[];
  close(): Promise<void>;
}

/** As in etcd, a request a little over the limit reaches its handler, for a clearer error. */
const requestSlackBytes = 512 * 1024;
const defaultMaxConcurrentStreams = 20_000;
const defaultDrainMs = 1000;
/** Time for the last statuses to reach their clients. */
const farewellMs = 200;

export async function serveClients(options: ClientServerOptions): Promise<RunningServer> {
  const { handshakeTimeoutMs = defaultHandshakeTimeoutMs } = options;
  const calls = new Calls();
  const grpc = new GrpcServer({
    maxMessageBytes: options.maxRequestBytes + requestSlackBytes,
    maxStreams: options.maxConcurrentStreams ?? defaultMaxConcurrentStreams,
    windowBytes: 2 * 1024 * 1024,
    keepalive: options.keepalive,
    handshakeTimeoutMs,
  });
  for (const { name, path, requestStream } of Object.values(methods)) {
    const handler = options.handlers[name];
    if (handler === undefined) continue;
    const endpoint = { handler, requestStream };
    grpc.add(path, (call, connection) => calls.serve(endpoint, call, connection));
  }
  const http = createHttpServer(options);

  let closing = false;
  const listeners = await listen(options.urls, options, (socket) =>
    peek(socket, handshakeTimeoutMs, (start) => {
      if (closing) socket.destroy();
      else if (start === "PRI") grpc.accept(socket);
      else http.emit("connection", socket);
    }),
  );

  async function close(): Promise<void> {
    closing = true;
    listeners.stopAccepting();
    grpc.drain();
    await calls.close(etcdError("stopped"), options.drainMs ?? defaultDrainMs);
    http.close();
    await listeners.close(farewellMs);
  }
  return { urls: listeners.urls, close };
}

/** Shows the first three bytes and leaves them to be read again. */
function peek(socket: Socket, timeoutMs: number, onStart: (start: string) => void): void {
  const timer = setTimeout(() => socket.destroy(), timeoutMs);
  socket.once("close", () => clearTimeout(timer));
  socket.on("readable", function look() {
    const start = socket.read(3) as Buffer | null;
    if (start === null) return;
    clearTimeout(timer);
    socket.off("readable", look);
    socket.unshift(start);
    onStart(start.toString("latin1"));
  });
}
