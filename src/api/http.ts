// What a transport needs to serve plain GET paths, such as /health.
export interface HttpReply {
  readonly status: number;
  readonly contentType: string;
  readonly body: string;
}

/** Any error that it throws is a bug, and ends the process. */
export type HttpRoute = (query: URLSearchParams) => HttpReply | Promise<HttpReply>;

/** By exact path. */
export type HttpRoutes = ReadonlyMap<string, HttpRoute>;

export function plainText(status: number, ...lines: string[]): HttpReply {
  const body = lines.map((line) => `${line}\n`).join("");
  return { status, contentType: "text/plain; charset=utf-8", body };
}
