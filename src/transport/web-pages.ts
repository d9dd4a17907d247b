// Keeps web pages away from the HTTP side of the client port, which any browser on the machine can
// reach. A page can call it from another origin, or point its own host name at it (DNS rebinding).
import type { IncomingMessage, ServerResponse } from "node:http";
import { plainText } from "../api/http.ts";
import type { HttpReply } from "../api/http.ts";
import { isTls } from "./sockets.ts";

export interface WebAccess {
  /** The origins of the pages that may call. `*` stands for all. */
  readonly origins: readonly string[];
  /** The names that a request without TLS may be sent to. None, or `*`, stands for all. */
  readonly hosts: readonly string[];
}

export const DEFAULT_WEB_ACCESS: WebAccess = { origins: [], hosts: [] };

/** Sets the CORS headers, and gives the reply if the request goes no further. */
export function screen(
  { origins, hosts }: WebAccess,
  request: IncomingMessage,
  response: ServerResponse,
): HttpReply | undefined {
  // Over TLS, the browser has checked the name against the certificate.
  if (!isTls(request.socket) && !isListedHost(hosts, request.headers.host ?? "")) {
    return plainText(421, "this host name is not in --host-whitelist; add it, or use https");
  }
  const allowed = origins.includes("*") ? "*" : origins.find((it) => it === request.headers.origin);
  if (origins.length > 0) response.setHeader("Vary", "Origin");
  if (allowed !== undefined) {
    response
      .setHeader("Access-Control-Allow-Origin", allowed)
      .setHeader("Access-Control-Allow-Methods", "POST, GET, OPTIONS, PUT, DELETE")
      .setHeader("Access-Control-Allow-Headers", "accept, content-type, authorization");
  } else if (request.method === "POST" && isCrossOrigin(request)) {
    // A browser sends a plain POST without asking first. It would only hide the answer.
    return plainText(403, "this page's origin is not in --cors; add it there");
  }
  return request.method === "OPTIONS" ? plainText(200) : undefined;
}

function isListedHost(hosts: readonly string[], header: string): boolean {
  if (hosts.length === 0 || hosts.includes("*")) return true;
  const name = header.toLowerCase().replace(/:\d*$/, "");
  return hosts.some((host) => name === host || name === `[${host}]`);
}

/** Only browsers send these headers. The second holds behind a proxy that rewrites the host. */
function isCrossOrigin({ headers }: IncomingMessage): boolean {
  if (headers.origin === undefined || headers["sec-fetch-site"] === "same-origin") return false;
  return headers.origin.replace(/^https?:\/\//, "") !== headers.host;
}
