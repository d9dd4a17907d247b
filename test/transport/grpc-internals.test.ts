// What an upgrade of grpc-js or Node could undo without breaking any call.
import { once } from "node:events";
import { expect, test } from "vitest";
import { StreamTables } from "../../src/transport/stream-tables.ts";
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
