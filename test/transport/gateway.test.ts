import { once } from "node:events";
import { request as httpRequest } from "node:http";
import type { IncomingMessage } from "node:http";
import { Socket, connect } from "node:net";
import { json } from "node:stream/consumers";
import { fromBinary, ScalarType, toJson as libraryJson } from "@bufbuild/protobuf";
import type { DescField, DescMessage } from "@bufbuild/protobuf";
import fc from "fast-check";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { UNREAD_MS, decoded, unary } from "../../src/api/service.ts";
import { systemClock } from "../../src/base/clock.ts";
import { perform } from "../../src/base/work.ts";
import { descriptorsOf } from "../../src/transport/gateway/descriptors.ts";
import { RequestReader } from "../../src/transport/gateway/read-json.ts";
import { toJson } from "../../src/transport/gateway/write-json.ts";
import { etcdError } from "../../src/wire/errors.ts";
import { codecs, methods } from "../../src/wire/schema.ts";
import { bytes, eventually, KiB, MiB, never, puppet, startServer } from "./rig.ts";

async function post(url: URL, path: string, body: string, headers = {}) {
  const reply = await fetch(new URL(path, url), { method: "POST", body, headers });
  return { status: reply.status, body: await reply.json() };
}

function openPost(url: URL, path: string) {
  const request = httpRequest(new URL(path, url), { method: "POST" }).on("error", () => {});
  onTestFinished(() => void request.destroy());
  return request;
}

const echoLease = decoded("LeaseGrant", ({ ID, TTL }) => ({ header: { revision: 0 }, ID, TTL }));

describe("a unary call", () => {
  test("keeps bare 64-bit numbers exact, skips unknown fields and leaves out defaults", async () => {
    const { url } = await startServer({ handlers: { LeaseGrant: echoLease } });
    for (const path of ["/v3/lease/grant", "/v3beta/lease/grant"]) {
      expect(await post(url, path, '{"ID": -9007199254740993123, "TTL": 0, "x": [{}]}')).toEqual({
        status: 200,
        body: { header: {}, ID: "-9007199254740993123" },
      });
    }
  });

  test("takes an empty body, a byte order mark and trailing blank lines", async () => {
    const { url } = await startServer({ handlers: { LeaseGrant: echoLease } });
    for (const body of ["", " \r\n", "\uFEFF{}", "{}\r\n\r\n"]) {
      expect(await post(url, "/v3/lease/grant", body)).toEqual({
        status: 200,
        body: { header: {} },
      });
    }
  });

  test("takes camelCase names, and enums by name or number", async () => {
    let request;
    const Range = decoded("Range", (got) => ((request = got), {}));
    const { url } = await startServer({ handlers: { Range } });
    await post(url, "/v3/kv/range", '{"rangeEnd":"YQ==","sort_order":"DESCEND","sortTarget":3}');
    expect(request).toMatchObject({ rangeEnd: bytes("a"), sortOrder: 2, sortTarget: 3 });
  });

  test("passes on the token and Grpc-Metadata headers, and no others", async () => {
    const names = ["authorization", "hasleader", "token"];
    const Status = decoded("Status", (_, call) => ({
      errors: names.map((name) => call.metadata(name) ?? ""),
    }));
    const { url } = await startServer({ handlers: { Status } });
    const headers = { Authorization: "t.1", "Grpc-Metadata-HasLeader": "true", Token: "no" };
    const { body } = await post(url, "/v3/maintenance/status", "{}", headers);
    expect(body).toEqual({ errors: ["t.1", "true", ""] });
  });

  test("fails in the words of old and new etcd alike", async () => {
    const Put = unary(() => Promise.reject(etcdError("leaseNotFound")));
    const { url } = await startServer({ handlers: { Put } });
    const message = "etcdserver: requested lease not found";
    expect(await post(url, "/v3/kv/put", "{}")).toEqual({
      status: 404,
      body: { code: 5, message, error: message },
    });
    expect((await post(url, "/v3/kv/range", "{}")).status).toBe(501);
    expect((await post(url, "/v3/kv/nothing", "{}")).status).toBe(404);
    expect((await fetch(new URL("/v3/kv/put", url))).status).toBe(501);
  });

  test.each([
    ["key=a", 400, 'Unexpected "k"'],
    ['{"success":[],}', 400, 'Unexpected RIGHT_BRACE ("}")'],
    ['{"success":[', 400, "ends in the middle of a value"],
    ["[]", 400, "TxnRequest"],
    ['{"compare":[{"key":"!"}]}', 400, "Compare.key from JSON: invalid base64"],
    ['{"compare":[{"target":"create"}]}', 400, 'CompareTarget from JSON: "create"'],
    ['{"compare":[{"lease":"abc"}]}', 400, "Compare.lease"],
    ['{"compare":[{"lease":9223372036854775808}]}', 400, "Compare.lease"],
    ['{"x":'.repeat(50_000), 400, "nested more than 200 levels"],
    [`{"success":[${"{},".repeat(100_000)}{}]}`, 429, "too many parts"],
    [`{"compare":[{"key":"${"A".repeat(800 * KiB)}"}]}`, 429, "larger than 525312 bytes"],
    [`{"x":"${"A".repeat(3 * MiB)}"}`, 429, "bytes of JSON"],
  ])("names the cause of bad input (%#)", async (body, status, cause) => {
    const { url } = await startServer({ handlers: { Txn: unary(never) }, maxRequestBytes: KiB });
    expect(await post(url, "/v3/kv/txn", body)).toMatchObject({
      status,
      body: { message: expect.stringContaining(cause) },
    });
  });

  test("is cancelled when its client hangs up", async () => {
    const seen: string[] = [];
    const Lock = unary((_, call) => {
      seen.push("started");
      call.onCancel(() => seen.push("cancelled"));
      return never();
    });
    const request = openPost((await startServer({ handlers: { Lock } })).url, "/v3/lock/lock");
    request.end("{}");
    await eventually(() => expect(seen).toEqual(["started"]));
    request.destroy();
    await eventually(() => expect(seen).toEqual(["started", "cancelled"]));
  });

  test("whose large answer is never read loses its connection", async () => {
    // Fake timers do not reach a socket's own, so that one is shortened.
    const setTimeout = Reflect.get(Socket.prototype, "setTimeout");
    const timed = new Promise<Socket>((resolve) => {
      const spy = vi.spyOn(Socket.prototype, "setTimeout").mockImplementation(function (ms, then) {
        if (ms === UNREAD_MS) resolve(this);
        return setTimeout.call(this, ms === UNREAD_MS ? 10 : ms, then);
      });
      onTestFinished(() => spy.mockRestore());
    });
    const Range = decoded("Range", () => ({ kvs: [{ value: Buffer.alloc(32 * MiB) }] }));
    const { url } = await startServer({ handlers: { Range } });
    const [reply] = await once(openPost(url, "/v3/kv/range").end("{}"), "response");
    const served = await timed;
    await eventually(() => expect(served.destroyed).toBe(true));
    await expect(reply.toArray()).rejects.toThrow("aborted");
  });

  test("is not found when the gateway is off", async () => {
    const { url } = await startServer({ gateway: false });
    expect((await fetch(new URL("/v3/kv/put", url), { method: "POST" })).status).toBe(404);
  });
});

describe("uploads that have arrived in part", () => {
  /** Each of these counts as over 50 MiB, so two fit and a third does not. */
  const start = `{"x":"${"\\/".padEnd(KiB, "A").repeat(3300)}`;

  async function fillRoom() {
    const { url } = await startServer();
    const uploads = [0, 1, 2].map(() => {
      const request = openPost(url, "/v3/kv/put");
      request.write(start);
      const reply = new Promise<IncomingMessage>((resolve) => request.on("response", resolve));
      return { request, reply };
    });
    const refused = await Promise.race(uploads.map((each) => each.reply.then(() => each)));
    return { url, refused, held: uploads.filter((each) => each !== refused) };
  }

  test("are refused before their end once they take too much together", async () => {
    const { url, refused, held } = await fillRoom();
    const reply = await refused.reply;
    expect(reply.statusCode).toBe(429);
    expect(await json(reply)).toMatchObject({ message: "etcdserver: too many requests" });
    expect((await post(url, "/v3/kv/put", "{}")).status).toBe(200);
    for (const { request } of held) request.end('"}');
    for (const { reply } of held) expect((await reply).statusCode).toBe(200);
  });

  test("give their room back when the client hangs up", async () => {
    const { url, held } = await fillRoom();
    const statusOfAnother = async () => (await post(url, "/v3/kv/put", `${start}"}`)).status;
    for (const { request } of held) request.destroy();
    await eventually(async () => expect(await statusOfAnother()).toBe(200));
  });
});

describe("a stream", () => {
  test("outlives its body, with one chunk for each message, large or small, in order", async () => {
    const watch = puppet();
    const { url } = await startServer({ handlers: { Watch: watch.handler } });
    const socket = connect(Number(url.port), url.hostname);
    let wire = "";
    socket.on("data", (data) => (wire += data.toString()));
    socket.write("POST /v3/watch HTTP/1.1\r\nHost: x\r\nContent-Length: 2\r\n\r\n{}");
    const { heard, responses } = await watch.first();
    await eventually(() => expect(heard).toEqual([bytes(""), "end"]));
    const events = Array.from({ length: 1000 }, () => ({ kv: { value: Buffer.alloc(KiB) } }));
    for (const message of [{ created: true }, { events }, { watchId: 1 }]) {
      responses.send(codecs.WatchResponse.encode(message));
    }
    await eventually(() => expect(wire).toMatch(/watch_id.*\n\r\n$/));
    const pieces = wire.slice(wire.indexOf("\r\n\r\n") + 4).split("\r\n");
    expect(pieces.filter((_, i) => i % 2 === 1).map((chunk) => JSON.parse(chunk))).toEqual([
      { result: { created: true } },
      {
        result: {
          events: events.map(({ kv }) => ({ kv: { value: kv.value.toString("base64") } })),
        },
      },
      { result: { watch_id: "1" } },
    ]);
    await eventually(() => expect(heard.at(-1)).toBe("drain"));
    socket.destroy();
    await eventually(() => expect(heard.at(-1)).toBe("close"));
  });

  test("answers each request as it comes, and ends after the last", async () => {
    const { handler } = puppet((responses) => ({
      onRequest({ length }) {
        responses.send(codecs.LeaseKeepAliveResponse.encode({ TTL: length }));
      },
      onRequestsEnd: () => responses.end(),
    }));
    const { url } = await startServer({ handlers: { LeaseKeepAlive: handler } });
    const request = openPost(url, "/v3/lease/keepalive");
    request.write('{"ID":1}\n{"ID"');
    const [reply] = await once(request, "response");
    request.end(":300}{}");
    const lines = ['{"result":{"TTL":"2"}}', '{"result":{"TTL":"3"}}', '{"result":{}}', ""];
    expect((await reply.toArray()).join("").split("\n")).toEqual(lines);
  });

  test("ends with an error line for every version of Patroni", async () => {
    const { handler } = puppet((responses) => ({
      onRequest: () => responses.end(etcdError("noLeader")),
    }));
    const { url } = await startServer({ handlers: { Watch: handler } });
    const message = "etcdserver: no leader";
    const http_status = "Service Unavailable";
    expect(await post(url, "/v3/watch", "{}")).toEqual({
      status: 503,
      body: { error: { code: 14, grpc_code: 14, http_code: 503, message, http_status } },
    });
  });
});

describe("every method's", () => {
  function anyValue(field: DescField, depth: number) {
    if (field.message) return anyMessage(field.message, depth + 1);
    if (field.enum) return fc.constantFrom(...field.enum.values.map(({ number }) => number));
    return {
      [ScalarType.BYTES]: fc.uint8Array().map((array) => Buffer.from(array)),
      [ScalarType.STRING]: fc.oneof(fc.constant("0"), fc.string({ unit: "grapheme" })),
      [ScalarType.BOOL]: fc.boolean(),
      [ScalarType.UINT32]: fc.nat(),
      [ScalarType.INT64]: fc.oneof(fc.constant(0n), fc.bigInt(-(2n ** 63n), 2n ** 63n - 1n)),
      [ScalarType.UINT64]: fc.oneof(fc.constant(0n), fc.bigInt(0n, 2n ** 64n - 1n)),
    }[field.scalar];
  }

  function anyMessage(type: DescMessage, depth = 0) {
    const members = (depth > 4 ? [] : type.members).map((member) =>
      fc.oneof(
        fc.constant({}),
        ...(member.kind === "oneof" ? member.fields : [member]).map((field) => {
          const value = anyValue(field, depth);
          const isList = field.fieldKind === "list";
          return fc.record({
            [field.jsonName]: isList ? fc.array(value, { maxLength: 3 }) : value,
          });
        }),
      ),
    );
    return fc.tuple(...members).map((parts) => Object.assign({}, ...parts));
  }

  const samples = (type: DescMessage) => fc.sample(anyMessage(type), { seed: 1, numRuns: 40 });
  const reference = (type: DescMessage, encoded: Buffer) =>
    libraryJson(type, fromBinary(type, encoded), { useProtoFieldName: true });

  test("responses are written as a JSON library for protobuf writes them", async () => {
    for (const method of Object.values(methods)) {
      const { response } = descriptorsOf(method);
      for (const encoded of samples(response).map(method.response.encode)) {
        const parts = await perform(toJson(response, encoded, ["", ""]), systemClock);
        expect(JSON.parse(parts.join(""))).toEqual(reference(response, encoded));
      }
    }
  });

  test("requests come through whole, however the body is cut up", () => {
    for (const method of Object.values(methods)) {
      const { request } = descriptorsOf(method);
      const sent = samples(request).map(method.request.encode);
      const got: Buffer[] = [];
      const reader = new RequestReader(request, MiB, (encoded) => got.push(encoded));
      const body = bytes(
        sent.map((encoded) => JSON.stringify(reference(request, encoded))).join(""),
      );
      for (let at = 0; at < body.length; at += 7) reader.write(body.subarray(at, at + 7));
      reader.end();
      expect(got.map((each) => reference(request, each))).toEqual(
        sent.map((each) => reference(request, each)),
      );
    }
  });
});
