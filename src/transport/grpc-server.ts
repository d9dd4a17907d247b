// A grpc-js server for connections that were accepted elsewhere. Messages pass through as bytes.
import { constants } from "node:http2";
import type { IncomingHttpHeaders, ServerHttp2Session, ServerHttp2Stream } from "node:http2";
import type { Socket } from "node:net";
import { Server, ServerCredentials } from "@grpc/grpc-js";
import type { ChannelOptions, ConnectionInjector } from "@grpc/grpc-js";
import { StreamTables } from "../base/stream-tables.ts";
import type { ClientConnection } from "./calls/wire.ts";
import { BareCall, onSession, setStreamWindow, takeStreams } from "./grpc-internals.ts";
import type { Room } from "./grpc-internals.ts";
import { DEFAULT_HANDSHAKE_TIMEOUT_MS } from "./listeners.ts";
import { commonNameOf } from "./sockets.ts";
import type { Keepalive } from "./sockets.ts";

export interface GrpcServerOptions {
  readonly maxMessageBytes: number;
  /** For each connection. Clients hold further calls back until one ends. */
  readonly maxStreams: number;
  /** How much a client may send on one stream before it is read. */
  readonly windowBytes: number;
  /** For all requests that have arrived in part. Past it, those that grow are refused. */
  readonly maxArrivingBytes: number;
  readonly handshakeTimeoutMs?: number | undefined;
  readonly certificatesNameUsers?: boolean | undefined;
  readonly keepalive?: Keepalive | undefined;
}

function keepaliveOptions(keepalive: Keepalive | undefined): ChannelOptions {
  if (keepalive === undefined) return {};
  return {
    "grpc.keepalive_time_ms": keepalive.intervalMs,
    "grpc.keepalive_timeout_ms": keepalive.timeoutMs,
  };
}

// Node breaks a connection, with all its streams, past 1,000 resets, and forgives 33 a second.
// Half of that leaves room for the resets that cross a reply, which are never seen here.
const RESET_BURST = 500;
const RESETS_FORGIVEN_PER_MS = 0.016;

class GrpcConnection implements ClientConnection {
  readonly session: ServerHttp2Session;
  readonly commonName: string | undefined;
  readonly tables: StreamTables;
  /** It takes no new calls. */
  retired = false;
  #resets = 0;
  #lastResetAt = 0;

  constructor(session: ServerHttp2Session, certificatesNameUsers = false) {
    this.session = session;
    this.tables = new StreamTables(session);
    this.commonName = certificatesNameUsers ? commonNameOf(session.socket) : undefined;
  }

  /** Near Node's limit, new calls are sent to a new connection. The old streams live on. */
  onReset(): void {
    const now = performance.now();
    const forgiven = (now - this.#lastResetAt) * RESETS_FORGIVEN_PER_MS;
    this.#resets = Math.max(0, this.#resets - forgiven) + 1;
    this.#lastResetAt = now;
    if (this.#resets < RESET_BURST || this.retired || this.session.destroyed) return;
    this.retired = true;
    // This names the last call received, and clients send the later ones again. With any higher
    // number they would wait for good, because Node ignores those calls all the same.
    this.session.goaway();
  }
}

type Serve = (call: BareCall, connection: GrpcConnection) => void;

export class GrpcServer {
  readonly #injector: ConnectionInjector;
  readonly #callOptions: ChannelOptions;
  readonly #methods = new Map<string | undefined, Serve>();
  readonly #connections = new Map<unknown, GrpcConnection>();
  readonly #room: Room;

  constructor(options: GrpcServerOptions) {
    this.#room = { freeBytes: options.maxArrivingBytes };
    this.#callOptions = { "grpc.max_receive_message_length": options.maxMessageBytes };
    const server = new Server({
      "grpc.enable_channelz": 0,
      "grpc.max_concurrent_streams": options.maxStreams,
      ...keepaliveOptions(options.keepalive),
    });
    setStreamWindow(server, options.windowBytes);
    takeStreams(server, (stream, headers) => this.#take(stream, headers));
    this.#injector = server.createConnectionInjector(ServerCredentials.createInsecure());
    onSession(server, (session) => this.#adopt(session, options));
  }

  add(path: string, serve: Serve): void {
    this.#methods.set(path, serve);
  }

  accept(socket: Socket): void {
    this.#injector.injectConnection(socket);
  }

  /** Refuses new calls in a way that clients may safely retry. Idle connections then close. */
  drain(): void {
    this.#injector.destroy();
  }

  #take(stream: ServerHttp2Stream, headers: IncomingHttpHeaders): boolean {
    const connection = this.#connections.get(stream.session);
    if (connection === undefined || stream.closed) {
      // The reset came in the same packet as the call. Any answer would throw.
      stream.on("error", () => {}).destroy();
      connection?.onReset();
      return true;
    }
    if (connection.retired) {
      stream.on("error", () => {}).close(constants.NGHTTP2_REFUSED_STREAM);
      return true;
    }
    connection.tables.onStream();
    const serve = this.#methods.get(headers[":path"]);
    if (serve === undefined || !headers["content-type"]?.startsWith("application/grpc"))
      return false;
    const call = new BareCall(stream, headers, this.#callOptions);
    call.receiveWithin(this.#room);
    serve(call, connection);
    return true;
  }

  #adopt(session: ServerHttp2Session, options: GrpcServerOptions): void {
    if (session.destroyed) return;
    this.#connections.set(session, new GrpcConnection(session, options.certificatesNameUsers));
    session.setLocalWindowSize(4 * options.windowBytes);
    const timeoutMs = options.handshakeTimeoutMs ?? DEFAULT_HANDSHAKE_TIMEOUT_MS;
    const handshake = setTimeout(() => session.destroy(), timeoutMs);
    session.once("remoteSettings", () => clearTimeout(handshake));
    session.once("close", () => {
      clearTimeout(handshake);
      this.#connections.delete(session);
    });
  }
}
