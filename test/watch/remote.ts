import { Client, Metadata, credentials } from "@grpc/grpc-js";
import type { ClientDuplexStream } from "@grpc/grpc-js";
import type { WatchCreateRequest, WatchRequest, WatchResponse } from "../../src/wire/messages.ts";
import { methods } from "../../src/wire/schema.ts";
import type { Draft } from "../../src/wire/schema.ts";

/** A Watch call on a connection of its own, with gRPC's default limits. It reads only when asked. */
export class RemoteStream {
  private readonly client: Client;
  private readonly call: ClientDuplexStream<Draft<WatchRequest>, WatchResponse>;
  private readonly responses: AsyncIterator<WatchResponse, undefined>;

  constructor(url: string, metadata: Record<string, string> = {}) {
    const { path, request, response } = methods.Watch;
    const options = { "grpc.use_local_subchannel_pool": 1, "grpc.enable_http_proxy": 0 };
    this.client = new Client(new URL(url).host, credentials.createInsecure(), options);
    const headers = Metadata.fromHttp2Headers(metadata);
    this.call = this.client.makeBidiStreamRequest(path, request.encode, response.decode, headers);
    // The next read reports it.
    this.call.on("error", (error) => this.call.destroy(error));
    this.responses = this.call[Symbol.asyncIterator]();
  }

  request(request: Draft<WatchRequest>) {
    this.call.write(request);
  }

  create(createRequest: Draft<WatchCreateRequest>) {
    this.request({ createRequest });
    return this.next();
  }

  endRequests() {
    this.call.end();
  }

  async next(): Promise<WatchResponse> {
    const { value } = await this.responses.next();
    if (value === undefined) throw new Error("the stream ended");
    return value;
  }

  /** The responses up to the one that `isLast` picks. */
  async until(isLast: (response: WatchResponse) => boolean): Promise<WatchResponse[]> {
    const responses = [await this.next()];
    while (!isLast(responses.at(-1)!)) responses.push(await this.next());
    return responses;
  }

  close() {
    this.call.cancel();
    this.client.close();
  }
}
