// Calls a handler that has a bug. The process must die of it; if it lives, it exits with 0.
import { Client, credentials } from "@grpc/grpc-js";
import type { Handler } from "../../src/api/service.ts";
import { serveClients } from "../../src/transport/client-server.ts";
import { methods } from "../../src/wire/schema.ts";

function bug(): never {
  throw new Error("a bug");
}

const handlers: Record<string, Handler> = {
  throw: { kind: "unary", answer: bug },
  reject: { kind: "unary", answer: async () => bug() },
  stream: { kind: "stream", open: bug },
};

const { urls } = await serveClients({
  urls: [new URL("http://127.0.0.1:0")],
  handlers: { Put: handlers[process.argv[2]] },
  routes: new Map(),
  maxRequestBytes: 1,
  logger: console,
});
const client = new Client(urls[0].host, credentials.createInsecure(), {
  "grpc.enable_http_proxy": 0,
});
const same = (message: Buffer) => message;
client.makeUnaryRequest(methods.Put.path, same, same, Buffer.alloc(0), () => process.exit(0));
