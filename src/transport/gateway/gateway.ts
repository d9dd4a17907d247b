// The JSON gateway: it makes an HTTP request look like a gRPC call to the same handlers.
import { STATUS_CODES } from "node:http";
import type { IncomingMessage, ServerResponse } from "node:http";
import { UNREAD_MS } from "../../api/service.ts";
import { sizeOfAll } from "../../base/bytes.ts";
import { systemClock } from "../../base/clock.ts";
import { perform } from "../../base/work.ts";
import { Code, EtcdError } from "../../wire/errors.ts";
import { methods } from "../../wire/schema.ts";
import type { MethodName } from "../../wire/schema.ts";
import type { Calls } from "../calls/calls.ts";
import type { Endpoint } from "../calls/open-call.ts";
import { LARGE_BYTES } from "../calls/response-room.ts";
import type { ClientConnection, Status, Wire, WireListener } from "../calls/wire.ts";
import { crash } from "../crash.ts";
import { descriptorsOf } from "./descriptors.ts";
import type { Descriptors } from "./descriptors.ts";
import { gatewayPaths } from "./paths.ts";
import { RequestReader } from "./read-json.ts";
import type { Uploads } from "./uploads.ts";
import { toJson } from "./write-json.ts";

export interface GatewayOptions {
  readonly calls: Calls;
  readonly endpoints: ReadonlyMap<MethodName, Endpoint>;
  readonly maxMessageBytes: number;
  readonly uploads: Uploads;
  /** Whether the request's certificate names a user, which the gateway must not act as. */
  readonly namesUser: (request: IncomingMessage) => boolean;
}

interface Route extends Descriptors {
  readonly name: MethodName;
  readonly requestStream: boolean;
  readonly responseStream: boolean;
}

const routes = new Map<string, Route>();
for (const method of Object.values(methods)) {
  const route = { ...method, ...descriptorsOf(method) };
  for (const path of gatewayPaths[method.name]) {
    routes.set(`/v3/${path}`, route).set(`/v3beta/${path}`, route);
  }
}

/** By gRPC code. */
const httpStatuses = [
  200, 499, 500, 400, 504, 404, 409, 403, 429, 400, 409, 400, 501, 500, 503, 500, 401,
];

/** Any other metadata needs the prefix Grpc-Metadata-. */
const plainHeaders = new Set(["authorization", "grpc-timeout"]);

const anonymous: ClientConnection = { commonName: undefined, onReset: () => {} };

export function serveJson(
  options: GatewayOptions,
  path: string,
  request: IncomingMessage,
  response: ServerResponse,
): void {
  if (request.socket.destroyed) return;
  response.setHeader("Content-Type", "application/json");
  const route = routes.get(path);
  const endpoint = route && options.endpoints.get(route.name);
  const refuse = (code: Code, details: string): void => endWithError(response, { code, details });
  if (route === undefined) {
    refuse(Code.NotFound, "Not Found");
  } else if (request.method !== "POST") {
    refuse(Code.Unimplemented, "Method Not Allowed");
  } else if (endpoint === undefined) {
    refuse(Code.Unimplemented, `the server does not implement ${route.name}`);
  } else if (options.namesUser(request)) {
    refuse(
      Code.InvalidArgument,
      "the gateway cannot act as a certificate's CommonName; use a certificate without one, and a token",
    );
  } else {
    const call = new JsonCall(route, options, request, response);
    options.calls.serve(endpoint, call, anonymous);
  }
}

// Errors carry the fields of etcd 3.4 and those of later versions: each Patroni reads only one set.
function endWithError(response: ServerResponse, { code, details }: Status, inStream = false): void {
  const http_code = httpStatuses[code] ?? 500;
  const common = { code, message: details };
  const body = inStream
    ? { error: { ...common, grpc_code: code, http_code, http_status: STATUS_CODES[http_code] } }
    : { ...common, error: details };
  if (!response.headersSent) response.statusCode = http_code;
  response.end(`${JSON.stringify(body)}\n`);
}

class JsonCall implements Wire {
  readonly #route: Route;
  readonly #request: IncomingMessage;
  readonly #response: ServerResponse;
  readonly #uploads: Uploads;
  /** Once it is gone, the rest of the body is dropped. */
  #reader: RequestReader | undefined;
  readonly #arrived: (Buffer | EtcdError | "end")[] = [];
  #listener: WireListener | undefined;
  #readWanted = false;
  #hadRequest = false;
  /** A large message is written in slices. This keeps what follows it in order. */
  #output = Promise.resolve();

  constructor(
    route: Route,
    { maxMessageBytes, uploads }: GatewayOptions,
    request: IncomingMessage,
    response: ServerResponse,
  ) {
    this.#route = route;
    this.#request = request;
    this.#response = response;
    this.#uploads = uploads;
    this.#reader = new RequestReader(route.request, maxMessageBytes, (message) => {
      this.#hadRequest = true;
      this.#arrived.push(message);
    });
  }

  start(listener: WireListener): void {
    this.#listener = listener;
    this.#response.on("close", () => {
      this.#stopReading();
      listener.onCancel();
    });
    this.#request.on("data", (chunk: Buffer) => this.#read((reader) => reader.write(chunk)));
    this.#request.on("end", () =>
      this.#read((reader) => {
        reader.end();
        // An empty body stands for an empty request.
        this.#arrived.push(this.#hadRequest || this.#route.requestStream ? "end" : Buffer.alloc(0));
      }),
    );
    listener.onReceiveMetadata();
  }

  header(name: string): string | undefined {
    const { headers } = this.#request;
    const plain = plainHeaders.has(name) ? headers[name] : undefined;
    return (headers[`grpc-metadata-${name}`] ?? plain)?.toString();
  }

  startRead(): void {
    const next = this.#arrived.shift();
    this.#readWanted = next === undefined;
    if (next === undefined) this.#request.resume();
    else if (next === "end") this.#listener?.onReceiveHalfClose();
    else if (next instanceof EtcdError) this.#listener?.abort(next);
    else this.#listener?.onReceiveMessage(next);
  }

  // One write is one HTTP chunk, and etcd3gw takes each chunk for one message.
  sendMessage(message: Buffer, onSent: () => void): void {
    this.#inTurn(async () => {
      const parts = await this.#toJson(message, ['{"result":', "}\n"]);
      // Left to cork by itself, Node 26 joins the writes of one tick.
      this.#response.cork();
      this.#response.write(Buffer.concat(parts), (error) => error ?? onSent());
      this.#response.uncork();
    });
  }

  sendOnlyMessage(message: Buffer): void {
    this.#stopReading();
    this.#inTurn(async () => {
      const parts = await this.#toJson(message, ["", ""]);
      const length = sizeOfAll(parts);
      this.#response.setHeader("Content-Length", length);
      const { socket } = this.#request;
      if (length >= LARGE_BYTES) socket.setTimeout(UNREAD_MS);
      for (const part of parts) this.#response.write(part);
      this.#response.end(() => socket.setTimeout(0));
    });
  }

  sendStatus(status: Status): void {
    this.#stopReading();
    this.#inTurn(() => {
      if (status.code === Code.OK) this.#response.end();
      else endWithError(this.#response, status, this.#route.responseStream);
    });
  }

  #read(parse: (reader: RequestReader) => void): void {
    if (this.#reader === undefined) return;
    try {
      parse(this.#reader);
      this.#uploads.hold(this, this.#reader.heldBytes);
    } catch (error) {
      if (!(error instanceof EtcdError)) throw error;
      this.#arrived.push(error);
      this.#stopReading();
    }
    if (this.#arrived.length === 0) return;
    if (!this.#route.requestStream) this.#stopReading();
    if (this.#reader !== undefined) this.#request.pause();
    if (this.#readWanted) this.startRead();
  }

  #stopReading(): void {
    this.#reader = undefined;
    this.#uploads.release(this);
    this.#request.resume();
  }

  #toJson(message: Buffer, wrapping: [string, string]): Buffer[] | Promise<Buffer[]> {
    return perform(toJson(this.#route.response, message, wrapping), systemClock);
  }

  #inTurn(write: () => void | Promise<void>): void {
    this.#output = this.#output.then(write).catch(crash);
  }
}
