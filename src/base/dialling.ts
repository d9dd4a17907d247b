// What the client and the peer network both need of grpc-js, beyond its public interface.
import type { Socket } from "node:net";
import { CallCredentials, ChannelCredentials } from "@grpc/grpc-js";
import type { experimental } from "@grpc/grpc-js";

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
