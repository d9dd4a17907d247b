// What an upgrade of grpc-js or Node could undo without breaking any call.
import { once } from "node:events";
import { constants } from "node:http2";
import { expect, test } from "vitest";
import { borrowBuffer } from "../../src/base/large-buffers.ts";
import { StreamTables } from "../../src/base/stream-tables.ts";
import { framed, rawSession } from "./raw-grpc.ts";
import { bytes, eventually, MiB, startServer } from "./rig.ts";

test("the server announces large windows and its limit on streams", async () => {
  const { session } = await rawSession((await startServer()).url);
  expect(session.remoteSettings.maxConcurrentStreams).toBe(20_000);
  // The windows follow the client's first frame.
  session.ping(() => {});
  await eventually(() => expect(session.state.remoteWindowSize).toBe(8 * MiB));
  expect(session.remoteSettings.initialWindowSize).toBe(2 * MiB);
});

test("a response has only the headers that gRPC requires", async () => {
  const { call } = await rawSession((await startServer()).url);
  const stream = call("Put").end(framed(bytes("x")));
  const [[headers], [trailers], body] = await Promise.all([
    once(stream, "response"),
    once(stream, "trailers"),
    stream.toArray(),
  ]);
  expect(Object.keys(headers)).toEqual([":status", "content-type"]);
  expect(Object.entries(trailers)).toEqual([["grpc-status", "0"]]);
  expect(Buffer.concat(body)).toEqual(framed(bytes("x")));
});

test("grpc-js still refuses what is not gRPC", async () => {
  const { call } = await rawSession((await startServer()).url);
  const [headers] = await once(call("Put", { "content-type": "text/plain" }), "response");
  expect(headers[":status"]).toBe(415);
});

test("Node's tables of streams are found, and renewing them loses no stream", async () => {
  const { session, call } = await rawSession((await startServer()).url);
  expect(new StreamTables(session).found).toBe(true);
  const streams = Array.from({ length: 1000 }, () => call("Put"));
  const messages = streams.map((_, i) => framed(bytes(`${i}`)));
  const answers = await Promise.all(streams.map((stream, i) => stream.end(messages[i]).toArray()));
  expect(answers.map((parts) => Buffer.concat(parts))).toEqual(messages);
});

test("requests that have arrived in part share 128 MiB, which they give back", async () => {
  const { call } = await rawSession((await startServer()).url);
  const message = framed(Buffer.alloc(MiB));
  for (let round = 0; round < 2; round++) {
    const statuses: unknown[] = [];
    const refused = new Set();
    const streams = Array.from({ length: 140 }, () => {
      const stream = call("Put").on("error", () => {});
      stream.on("response", (headers) => {
        statuses.push(headers["grpc-status"]);
        refused.add(stream);
      });
      stream.resume();
      stream.write(message.subarray(0, -1));
      return stream;
    });
    await expect.poll(() => statuses).toEqual(Array(12).fill("8"));
    const open = streams.filter((stream) => !refused.has(stream));
    // Those that finish, and those that are cancelled, both make room.
    for (const [i, stream] of open.entries()) {
      if (i % 2 === 0) stream.end(message.subarray(-1));
      else stream.close(constants.NGHTTP2_CANCEL);
    }
    await expect.poll(() => statuses.length).toBe(12 + 64);
    await expect.poll(() => streams.every(({ closed }) => closed)).toBe(true);
  }
});

test("large responses share memory in turn, and no call sees another's bytes", async () => {
  const memories = new Set();
  const answer = (request: Buffer) => {
    const response = borrowBuffer(3 * MiB).fill(request[0]!);
    memories.add(response.buffer);
    return response;
  };
  const { url } = await startServer({ handlers: { Range: { kind: "unary", answer } } });
  const read = async ({ call }, mark: number) => {
    const stream = call("Range").end(framed(Buffer.of(mark)));
    const chunks: Buffer[] = [];
    stream.on("data", (chunk) => {
      if (chunks.push(chunk) === 20 && mark % 4 === 0) stream.close(constants.NGHTTP2_CANCEL);
    });
    await once(stream, "close");
    const body = Buffer.concat(chunks).subarray(5);
    expect(body.equals(Buffer.alloc(mark % 4 === 0 ? body.length : 3 * MiB, mark))).toBe(true);
  };
  const clients = [0, 1, 2, 3].map(async (client) => {
    const session = await rawSession(url);
    for (let turn = 0; turn < 9; turn++) await read(session, client * 9 + turn);
  });
  await Promise.all(clients);
  expect(memories.size).toBeLessThan(36);
});
