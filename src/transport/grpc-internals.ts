// Every use of grpc-js's private parts. package.json pins its version for this file's sake, and
// test/transport/grpc-internals.test.ts fails if an upgrade moves one of them.
import type { Http2Server, ServerHttp2Session, ServerHttp2Stream, ServerOptions } from "node:http2";
import type { Socket } from "node:net";
import { ChannelCredentials, CallCredentials } from "@grpc/grpc-js";
import type { experimental, Server, ServerInterceptingCallInterface } from "@grpc/grpc-js";

/** What grpc-js's own handlers and interceptors are built on. */
export type ServerCall = ServerInterceptingCallInterface;

interface PrivateServer {
  readonly commonServerOptions: ServerOptions;
  readonly http2Servers: ReadonlyMap<Http2Server, unknown>;
  _runHandlerForCall(call: ServerCall, handler: { func: (call: ServerCall) => void }): boolean;
}

interface PrivateCall {
  readonly stream: ServerHttp2Stream;
}

const serverParts = (server: Server): PrivateServer => server as unknown as PrivateServer;

/** The server has no option for this, and the default is 64 KiB. Call it before any injector. */
export function setStreamWindow(server: Server, initialWindowSize: number): void {
  const options = serverParts(server).commonServerOptions;
  options.settings = { ...options.settings, initialWindowSize };
}

/** Call it after the injector is made. */
export function onSession(server: Server, listener: (session: ServerHttp2Session) => void): void {
  for (const http2 of serverParts(server).http2Servers.keys()) http2.on("session", listener);
}

/** Gives each registered function the bare call, with no stream or emitter built around it. */
export function passBareCalls(server: Server): void {
  serverParts(server)._runHandlerForCall = (call, handler) => {
    handler.func(call);
    return true;
  };
}

/** Undefined once the call has closed. */
export function sessionOf(call: ServerCall): ServerHttp2Session | undefined {
  return (call as unknown as PrivateCall).stream.session as ServerHttp2Session | undefined;
}

/** Lets the dialler see a channel's socket, and put another, such as a TLS one, in its place. */
export class SocketCredentials extends ChannelCredentials {
  readonly #secure: boolean;
  readonly #prepare: (socket: Socket) => Promise<Socket>;

  constructor(secure: boolean, prepare: (socket: Socket) => Promise<Socket>) {
    super();
    this.#secure = secure;
    this.#prepare = prepare;
  }

  override _isSecure(): boolean {
    return this.#secure;
  }

  override _equals(other: ChannelCredentials): boolean {
    return other === this;
  }

  override _createSecureConnector(): experimental.SecureConnector {
    return {
      connect: async (socket) => ({ socket: await this.#prepare(socket), secure: this.#secure }),
      waitForReady: () => Promise.resolve(),
      getCallCredentials: () => CallCredentials.createEmpty(),
      destroy: () => {},
    };
  }
}
