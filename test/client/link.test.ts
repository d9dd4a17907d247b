// What a member can do to a connection, played by a scripted HTTP/2 server.
import { once } from "node:events";
import { constants, createServer } from "node:http2";
import type { ServerHttp2Stream } from "node:http2";
import type { AddressInfo } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import { expect, onTestFinished, test } from "vitest";
import { packageRoot } from "../../src/base/package-root.ts";
import { UnknownOutcomeError } from "../../src/client/index.ts";
import { framed } from "../../src/wire/frame.ts";
import { codecs } from "../../src/wire/schema.ts";
import { run } from "../support/programs.ts";
import { open } from "./rig.ts";

type Script = (stream: ServerHttp2Stream) => unknown;

const refuse = (code: number, text: string) => (stream: ServerHttp2Stream) =>
  stream.respond({ "grpc-status": code, "grpc-message": text }, { endStream: true });

const answer = (message: Buffer) => (stream: ServerHttp2Stream) => {
  stream.respond({}, { waitForTrailers: true });
  stream.on("wantTrailers", () => stream.sendTrailers({ "grpc-status": 0 })).end(framed(message));
};

const written = answer(codecs.PutResponse.encode({ header: { revision: 7 } }));

/** Each call gets the next script. Probes for life are answered on the side. */
async function member(...scripts: Script[]) {
  const server = createServer().on("stream", (stream: ServerHttp2Stream, headers) => {
    stream.on("error", () => {}).resume();
    (headers[":path"]!.includes("Health") ? refuse(12, "") : scripts.shift()!)(stream);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void server.close());
  return `127.0.0.1:${(server.address() as AddressInfo).port}`;
}

test("a write whose stream was refused is sent again", async () => {
  const endpoint = await member((it) => it.close(constants.NGHTTP2_REFUSED_STREAM), written);
  expect((await open(endpoint).put("a", "")).header.revision).toBe(7);
});

test.each<[string, Script]>([
  ["a reset", (stream) => stream.close(constants.NGHTTP2_ENHANCE_YOUR_CALM)],
  ["an end with no status", (stream) => stream.respond({}, { endStream: true })],
  ["a page of errors", (stream) => (stream.respond({ ":status": 502 }), stream.end("\0\0\0\0\0"))],
  ["a broken connection", (stream) => stream.session!.destroy()],
])("%s leaves a write in doubt", async (_, script) => {
  await expect(open(await member(script)).put("a", "")).rejects.toBeInstanceOf(UnknownOutcomeError);
});

test("an error's text is decoded", async () => {
  const client = open(await member(refuse(3, "caf%C3%A9 at 100%")));
  await expect(client.put("a", "")).rejects.toMatchObject({ code: 3, message: "café at 100%" });
});

test("a long call lives on at a member that takes no new ones", async () => {
  const silenceMs = 800;
  const endpoint = await member(async (stream) => {
    stream.session!.goaway();
    await sleep(2 * silenceMs);
    written(stream);
  });
  expect((await open(endpoint, { silenceMs }).put("a", "")).header.revision).toBe(7);
});

test("a client keeps its program running during a call, and not after it", async () => {
  const endpoint = await member(written, (stream) => sleep(100).then(() => written(stream)));
  const script = `import { connect } from "quorate";
    const client = connect({ endpoints: "${endpoint}", timeoutMs: Infinity });
    for (const key of "ab") console.log(String((await client.put(key, "")).header.revision));`;
  const command = [process.execPath, "--input-type=module", "-e", script];
  expect(await run(command, { cwd: packageRoot })).toMatchObject({ code: 0, stdout: "7\n7\n" });
});
