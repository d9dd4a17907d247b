// HTTP/1.1 for connections that were accepted elsewhere.
import { once } from "node:events";
import { createServer } from "node:http";
import type { IncomingMessage, Server, ServerResponse } from "node:http";
import type { Socket } from "node:net";
import { plainText } from "../api/http.ts";
import type { HttpReply, HttpRoutes } from "../api/http.ts";
import { crash } from "./crash.ts";
import { DEFAULT_HANDSHAKE_TIMEOUT_MS } from "./listeners.ts";
import { DEFAULT_WEB_ACCESS, screen } from "./web-pages.ts";
import type { WebAccess } from "./web-pages.ts";

export type Gateway = (
  path: string,
  request: IncomingMessage,
  response: ServerResponse,
) => Promise<void>;

export interface HttpServerOptions {
  readonly routes: HttpRoutes;
  /** Answers below /v3/ and /v3beta/. */
  readonly gateway: Gateway | undefined;
  readonly webAccess?: WebAccess | undefined;
  readonly handshakeTimeoutMs?: number | undefined;
}

/** A connection is cut when more gateway requests than this wait behind another. */
const MAX_PIPELINED = 128;
const pipelined = new WeakMap<Socket, number>();

export function createHttpServer(options: HttpServerOptions): Server {
  const headersTimeout = options.handshakeTimeoutMs ?? DEFAULT_HANDSHAKE_TIMEOUT_MS;
  const server = createServer(
    {
      headersTimeout,
      connectionsCheckingInterval: Math.ceil(headersTimeout / 2),
      // The body of a watch or keep-alive request may stay open for good.
      requestTimeout: 0,
      // As in etcd: a pooled connection that the server closes can fail the client's next request.
      keepAliveTimeout: 0,
    },
    (request, response) => void route(options, request, response).catch(crash),
  );
  // Node starts to enforce the header timeout on this event.
  server.emit("listening");
  return server;
}

async function route(
  options: HttpServerOptions,
  request: IncomingMessage,
  response: ServerResponse,
): Promise<void> {
  const verdict = screen(options.webAccess ?? DEFAULT_WEB_ACCESS, request, response);
  if (verdict !== undefined) return reply(response, verdict);
  const [path = "", query] = (request.url ?? "").split("?", 2);
  if (options.gateway !== undefined && /^\/v3(beta)?\//.test(path)) {
    // A pipelined request would not hear of its connection closing until it is first in line.
    if (response.socket === null && !(await awaitTurn(request.socket, response))) return;
    return options.gateway(path, request, response);
  }
  const answer = options.routes.get(path);
  if (answer === undefined) return reply(response, plainText(404, "404 page not found"));
  if (request.method !== "GET" && request.method !== "HEAD") {
    return reply(response.setHeader("Allow", "GET"), plainText(405, "Method Not Allowed"));
  }
  reply(response, await answer(new URLSearchParams(query)));
}

/** Node stops reading for responses that pile up, but not for requests that have none yet. */
async function awaitTurn(socket: Socket, response: ServerResponse): Promise<boolean> {
  const waiting = (pipelined.get(socket) ?? 0) + 1;
  if (waiting > MAX_PIPELINED) {
    socket.destroy();
    return false;
  }
  pipelined.set(socket, waiting);
  await once(response, "socket");
  pipelined.set(socket, pipelined.get(socket)! - 1);
  return true;
}

function reply(response: ServerResponse, { status, contentType, body }: HttpReply): void {
  response.statusCode = status;
  response.setHeader("Content-Type", contentType).end(body);
}
