// Servers on real sockets with made-up handlers, and plain clients for them.
import { once } from "node:events";
import { connect } from "node:net";
import { Client, credentials, Metadata } from "@grpc/grpc-js";
import { onTestFinished, vi } from "vitest";
import type { Call, Conversation, Responses, StreamHandler } from "../../src/api/service.ts";
import { serveClients } from "../../src/transport/client-server.ts";
import type { ClientServerOptions } from "../../src/transport/client-server.ts";
import { methods } from "../../src/wire/schema.ts";

export const KiB = 1024;
export const MiB = 1024 * KiB;
export const anyPort = new URL("http://127.0.0.1:0");
export const bytes = (text: string) => Buffer.from(text);
export const never = () => new Promise<never>(() => {});

export function eventually<T>(check: () => T | Promise<T>): Promise<T> {
  return vi.waitFor(check, { timeout: 10_000, interval: 5 });
}

export function recordingLogger() {
  const lines: Record<string, unknown>[] = [];
  const at = (level: string) => (facts: object, message: string) =>
    void lines.push({ level, message, ...facts });
  return { lines, debug: () => {}, info: at("info"), warn: at("warn"), error: at("error") };
}

export async function startServer(options: Partial<ClientServerOptions> = {}) {
  const logger = recordingLogger();
  const health = () => ({ status: 200, contentType: "text/plain", body: "fine" });
  const server = await serveClients({
    urls: [anyPort],
    handlers: { Put: { kind: "unary", answer: (request) => request } },
    routes: new Map([["/health", health]]),
    maxRequestBytes: 1536 * KiB,
    logger,
    ...options,
  });
  onTestFinished(() => server.close());
  return { url: server.urls[0], close: () => server.close(), log: logger.lines };
}

const same = (message: Buffer) => message;
const pathOf = (name: string) => methods[name]?.path ?? name;

export function grpcClient(url: URL, secrets = credentials.createInsecure(), options = {}) {
  const client = new Client(url.host, secrets, {
    "grpc.enable_http_proxy": 0,
    "grpc.use_local_subchannel_pool": 1,
    ...options,
  });
  onTestFinished(() => client.close());
  return {
    ask(name: string, request = bytes(""), headers = {}) {
      const metadata = Metadata.fromHttp2Headers(headers);
      let cancel = () => {};
      const answer = new Promise<Buffer>((resolve, reject) => {
        const done = (error, response) => (error ? reject(error) : resolve(response));
        const call = client.makeUnaryRequest(pathOf(name), same, same, request, metadata, done);
        cancel = () => call.cancel();
      });
      return Object.assign(answer, { cancel });
    },
    open(name: string) {
      const stream = client.makeBidiStreamRequest(pathOf(name), same, same);
      const status = new Promise((resolve) => stream.on("error", () => {}).on("status", resolve));
      return Object.assign(stream, { status });
    },
  };
}

/** A stream handler that the test plays by hand. */
export function puppet(script: (responses: Responses) => Partial<Conversation> = () => ({})) {
  const streams: { responses: Responses; call: Call; heard: (Buffer | string)[] }[] = [];
  const handler: StreamHandler = {
    kind: "stream",
    open(responses, call) {
      const heard: (Buffer | string)[] = [];
      streams.push({ responses, call, heard });
      return {
        onRequest: (request) => heard.push(request),
        onRequestsEnd: () => heard.push("end"),
        onDrain: () => heard.push("drain"),
        onClose: () => heard.push("close"),
        ...script(responses),
      };
    },
  };
  const first = () => vi.waitUntil(() => streams[0], { timeout: 10_000, interval: 5 });
  return { handler, streams, first };
}

/** Sends the bytes on a new connection, and resolves once the server has closed it. */
export async function untilHungUp(url: URL, sent: Buffer, { thenEnd = false } = {}) {
  const socket = connect(Number(url.port), "127.0.0.1");
  await once(socket, "connect");
  socket.on("error", () => {}).resume();
  if (thenEnd) socket.end(sent);
  else socket.write(sent);
  await new Promise((resolve) => socket.on("close", resolve));
}

export const http2Preface = bytes("PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n");
export const emptySettings = Buffer.from([0, 0, 0, 4, 0, 0, 0, 0, 0]);
