// Opens the streams of a client's HTTP/2 session, so that they can be collected while young.
//
// `session.request` calls `AsyncResource.bind`, which defines a deprecated getter on its result. V8
// keeps getters in the old generation, and this one holds the stream, so every finished call would
// stay until the next full collection. For the length of the request, `bind` does without it.
import { AsyncResource } from "node:async_hooks";
import type { ClientHttp2Session, ClientHttp2Stream, OutgoingHttpHeaders } from "node:http2";
import { StreamTables } from "./stream-tables.ts";

export type Requester = (headers: OutgoingHttpHeaders) => ClientHttp2Stream;

const resources: { bind: unknown } = AsyncResource.prototype;

function bindPlainly(this: AsyncResource, run: () => unknown, self?: unknown): () => unknown {
  return this.runInAsyncScope.bind(this, run, self);
}

export function requesterOf(session: ClientHttp2Session): Requester {
  const tables = new StreamTables(session);
  return (headers) => {
    tables.onStream();
    const { bind } = resources;
    resources.bind = bindPlainly;
    try {
      return session.request(headers);
    } finally {
      resources.bind = bind;
    }
  };
}
