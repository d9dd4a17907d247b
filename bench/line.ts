// gRPC on bare HTTP/2. The load shares its cores with the servers, so it must cost little: requests
// are encoded beforehand, and responses are skimmed.
import { connect } from "node:http2";
import type { ClientHttp2Session, ClientHttp2Stream, IncomingHttpHeaders } from "node:http2";
import { MiB } from "../src/base/bytes.ts";
import { type Requester, requesterOf } from "../src/base/requester.ts";
import { PREFIX_BYTES, framed } from "../src/wire/frame.ts";
import type { Methods } from "../src/wire/messages.ts";
import { VARINT } from "../src/wire/protobuf.ts";
import { type Draft, type MethodName, methods } from "../src/wire/schema.ts";

export type Message<Name extends MethodName> = Draft<Methods[Name]["request"]>;

export interface Request {
  readonly path: string;
  readonly frame: Buffer;
}

const WINDOW_BYTES = 16 * MiB;

export function encode<Name extends MethodName>(name: Name, message: Message<Name>): Request {
  const { path, request } = methods[name];
  return { path, frame: framed(request.encode(message)) };
}

/** By field number: the value of a number or a flag, or how often any other field occurs. */
export function skim(message: Buffer): number[] {
  const fields = [0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0];
  for (let at = 0; at < message.length;) {
    // Every tag here is one byte, and a value or a length follows it.
    const tag = message[at++]!;
    let number = 0;
    for (let weight = 1, byte = 0x80; byte >= 0x80; weight *= 0x80) {
      byte = message[at++]!;
      number += (byte & 0x7f) * weight;
    }
    if ((tag & 7) === VARINT) {
      fields[tag >>> 3] = number;
    } else {
      fields[tag >>> 3]!++;
      at += number;
    }
  }
  return fields;
}

/** One connection. */
export class Line {
  token: string | undefined;
  readonly #session: ClientHttp2Session;
  readonly #request: Requester;

  constructor(url: string, ca?: Buffer) {
    const settings = { initialWindowSize: WINDOW_BYTES };
    const session = connect(url, { ca, servername: "localhost", settings, maxSessionMemory: 1024 });
    // Its calls fail too, and say why.
    session.on("error", () => {}).on("connect", () => session.setLocalWindowSize(WINDOW_BYTES));
    this.#session = session;
    this.#request = requesterOf(session);
  }

  /** Resolves with the last response, once the call has succeeded. */
  send({ path, frame }: Request, onMessage?: (message: Buffer) => void): Promise<Buffer> {
    return new Promise((resolve, reject) => {
      let last: Buffer;
      const keep = (message: Buffer): void => {
        last = message;
        onMessage?.(message);
      };
      this.open(path, keep, (error) => (error ? reject(error) : resolve(last))).end(frame);
    });
  }

  /** Resolves with the size of the responses. Joining a large one would stall the other calls. */
  drain({ path, frame }: Request): Promise<number> {
    return new Promise((resolve, reject) => {
      let bytes = 0;
      const count = (chunk: Buffer): void => void (bytes += chunk.length);
      this.#start(path, count, (error) => (error ? reject(error) : resolve(bytes))).end(frame);
    });
  }

  /** For setting up and checking, where cost is no concern. */
  async call<Name extends MethodName>(
    name: Name,
    message: Message<Name>,
  ): Promise<Methods[Name]["response"]> {
    return methods[name].response.decode(await this.send(encode(name, message)));
  }

  open(
    path: string,
    onMessage: (message: Buffer) => void,
    onEnd: (error: Error | undefined) => void,
  ): ClientHttp2Stream {
    return this.#start(path, unframing(onMessage), onEnd);
  }

  #start(
    path: string,
    onChunk: (chunk: Buffer) => void,
    onEnd: (error: Error | undefined) => void,
  ): ClientHttp2Stream {
    const stream = this.#request({
      ":method": "POST",
      ":path": path,
      "content-type": "application/grpc",
      te: "trailers",
      token: this.token,
    });
    let status: IncomingHttpHeaders = {};
    const onHeaders = (headers: IncomingHttpHeaders): void => void (status = headers);
    const onClose = (): void => {
      if (status["grpc-status"] === "0") return onEnd(undefined);
      onEnd(new Error(`${path}: ${String(status["grpc-message"] ?? "the connection closed")}`));
    };
    stream.on("response", onHeaders).on("trailers", onHeaders).on("data", onChunk);
    return stream.on("error", onEnd).on("close", onClose);
  }

  close(): void {
    this.#session.destroy();
  }
}

/** Only a message that spans chunks is copied. */
function unframing(onMessage: (message: Buffer) => void): (chunk: Buffer) => void {
  let parts: Buffer[] = [];
  let missing = PREFIX_BYTES;
  let isPrefix = true;
  return (chunk) => {
    let at = 0;
    while (missing <= chunk.length - at) {
      let piece = chunk.subarray(at, (at += missing));
      if (parts.length > 0) [piece, parts] = [Buffer.concat([...parts, piece]), []];
      missing = isPrefix ? piece.readUInt32BE(1) : PREFIX_BYTES;
      isPrefix = !isPrefix;
      if (isPrefix) onMessage(piece);
    }
    if (at < chunk.length) parts.push(chunk.subarray(at));
    missing -= chunk.length - at;
  };
}
