import { Client, Metadata, credentials } from "@grpc/grpc-js";
import type { ChannelCredentials } from "@grpc/grpc-js";
import { LOOPBACK_TLS_NAME } from "../../cluster/member-process.ts";
import type { Methods } from "../../src/wire/messages.ts";
import { methods } from "../../src/wire/schema.ts";
import type { Draft, MethodName } from "../../src/wire/schema.ts";

type Request<Name extends MethodName> = Draft<Methods[Name]["request"]>;
type Response<Name extends MethodName> = Methods[Name]["response"];

export interface CallOptions {
  readonly metadata?: Record<string, string>;
  readonly timeoutMs?: number;
  readonly signal?: AbortSignal;
}

export const bytes = (text: string) => Buffer.from(text, "latin1");

/** Plain gRPC calls to one member, with no retries. Errors have gRPC's `code` and `details`. */
export class Rpc {
  private readonly client: Client;

  constructor(url: string, secrets: ChannelCredentials = credentials.createInsecure()) {
    this.client = new Client(new URL(url).host, secrets, {
      "grpc.use_local_subchannel_pool": 1,
      "grpc.enable_http_proxy": 0,
      "grpc.enable_retries": 0,
      ...(secrets._isSecure() && LOOPBACK_TLS_NAME),
      "grpc.initial_reconnect_backoff_ms": 20,
      "grpc.max_reconnect_backoff_ms": 50,
      "grpc.max_receive_message_length": -1,
    });
  }

  /** It waits for a connection, so it can follow a restart at once. */
  call<Name extends MethodName>(
    name: Name,
    message: Request<Name> | Buffer,
    options: CallOptions = {},
  ) {
    const { path, request, response } = methods[name];
    const encoded = Buffer.isBuffer(message) ? message : request.encode(message);
    const deadline = Date.now() + (options.timeoutMs ?? 60_000);
    return new Promise<Response<Name>>((resolve, reject) => {
      const call = this.client.makeUnaryRequest(
        path,
        () => encoded,
        response.decode,
        message,
        metadataOf(options),
        { deadline },
        (error, reply) => (error ? reject(error) : resolve(reply!)),
      );
      options.signal?.addEventListener("abort", () => call.cancel());
    });
  }

  /** For any streaming method. It reads only when asked. */
  stream<Name extends MethodName>(name: Name, options: CallOptions = {}) {
    const { path, request, response } = methods[name];
    const call = this.client.makeBidiStreamRequest(
      path,
      request.encode,
      response.decode,
      metadataOf(options),
    );
    let failure: Error | undefined;
    call.on("error", (error) => (failure = error));
    // Unlike the stream's own iterator, this gives the messages that came before an error.
    const read = async (): Promise<Response<Name> | undefined> => {
      for (;;) {
        const message = call.read();
        if (message !== null) return message;
        if (failure !== undefined) throw failure;
        if (call.readableEnded) return undefined;
        await new Promise<void>((resolve) => {
          const wake = () => {
            call.off("readable", wake).off("end", wake).off("error", wake);
            // The status follows the end of the messages.
            setImmediate(resolve);
          };
          call.on("readable", wake).on("end", wake).on("error", wake);
        });
      }
    };
    return {
      send: (message: Request<Name>) => void call.write(message),
      end: () => void call.end(),
      cancel: () => call.cancel(),
      async next() {
        const message = await read();
        if (message === undefined) throw new Error("the stream ended");
        return message;
      },
      async *[Symbol.asyncIterator]() {
        for (let message = await read(); message !== undefined; message = await read())
          yield message;
      },
    };
  }

  /** Every response to a method that takes one request. */
  async collect<Name extends MethodName>(
    name: Name,
    message: Request<Name>,
    options?: CallOptions,
  ) {
    const stream = this.stream(name, options);
    stream.send(message);
    stream.end();
    const responses: Response<Name>[] = [];
    for await (const response of stream) responses.push(response);
    return responses;
  }

  /** Gives the revision of the put. */
  async put(key: string, value: string | Buffer = "", more: Request<"Put"> = {}) {
    const reply = await this.call("Put", { key: bytes(key), value: Buffer.from(value), ...more });
    return Number(reply.header!.revision);
  }

  async get(key: string, more: Request<"Range"> = {}) {
    const { kvs } = await this.call("Range", { key: bytes(key), ...more });
    return kvs[0]?.value.toString();
  }

  close() {
    this.client.close();
  }
}

function metadataOf({ metadata = {} }: CallOptions) {
  const headers = Metadata.fromHttp2Headers(metadata);
  headers.setOptions({ waitForReady: true });
  return headers;
}
