// What the client and the peer network both need of grpc-js. Some of it is private there.
import type { Socket } from "node:net";
import { CallCredentials, ChannelCredentials } from "@grpc/grpc-js";
import type { ChannelOptions, experimental } from "@grpc/grpc-js";

/** A channel with a connection of its own, straight to its target, that tries each call once. */
export const PLAIN_CHANNEL: ChannelOptions = {
  "grpc.enable_channelz": 0,
  "grpc.enable_http_proxy": 0,
  "grpc.enable_retries": 0,
  // A message that fits this buffer is called sent at once, though it still waits its turn.
  "grpc.per_rpc_retry_buffer_size": 0,
  "grpc.use_local_subchannel_pool": 1,
  "grpc.service_config_disable_resolution": 1,
};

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

/** The cause, without the wrapping that grpc-js puts around a failure to connect. */
export function dialFailure(details: string): string {
  return /Last error: (?:\w*Error: )?(.*?)\.? Resolution note/s.exec(details)?.[1] ?? details;
}
