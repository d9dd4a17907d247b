// gRPC on a bare HTTP/2 session, for what a gRPC library would hide or refuse to send.
import { once } from "node:events";
import { connect } from "node:http2";
import { onTestFinished } from "vitest";
import { methods } from "../../src/wire/schema.ts";

export function framed(message: Buffer): Buffer {
  const prefix = Buffer.alloc(5);
  prefix.writeUInt32BE(message.length, 1);
  return Buffer.concat([prefix, message]);
}

export async function rawSession(url: URL) {
  // Past its default of 10 MB unsent, Node resets its own streams.
  const session = connect(url.origin, { maxSessionMemory: 1000 }).on("error", () => {});
  onTestFinished(() => session.destroy());
  await once(session, "remoteSettings");
  const call = (name: string, headers = {}) =>
    session
      .request({
        ":method": "POST",
        ":path": methods[name]?.path ?? name,
        "content-type": "application/grpc",
        ...headers,
      })
      .on("error", () => {});
  /** Resolves once the server has handled all that was sent before. */
  const roundTrip = () => new Promise((resolve) => session.ping(resolve));
  return { session, call, roundTrip };
}
