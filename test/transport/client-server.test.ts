import { execFile } from "node:child_process";
import { once } from "node:events";
import { networkInterfaces } from "node:os";
import { promisify } from "node:util";
import { compressionAlgorithms } from "@grpc/grpc-js";
import fc from "fast-check";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { UNREAD_MS, streamed, unary } from "../../src/api/service.ts";
import { OperatorError } from "../../src/base/operator-error.ts";
import { Code, etcdError } from "../../src/wire/errors.ts";
import { framed, rawSession } from "./raw-grpc.ts";
import { bytes, emptySettings, eventually, grpcClient, http2Preface, KiB, MiB } from "./rig.ts";
import { never, puppet, startServer, untilHungUp } from "./rig.ts";

const echo = unary((request) => request);

/** A unary handler that never answers, and counts its calls. */
function waiting() {
  const seen = { started: 0, cancelled: 0 };
  const handler = unary((_, call) => {
    seen.started++;
    call.onCancel(() => seen.cancelled++);
    return never();
  });
  return { seen, handler };
}

describe("a unary call", () => {
  test("with a large answer lets the connection's other calls pass", async () => {
    const large = Buffer.alloc(64 * MiB, "x");
    const { url } = await startServer({ handlers: { Put: echo, Range: unary(() => large) } });
    const { session, call } = await rawSession(url);
    session.settings({ initialWindowSize: 128 * MiB });
    session.setLocalWindowSize(128 * MiB);
    let arrived = 0;
    const listing = call("Range").end(framed(bytes("")));
    const listed = once(listing, "end");
    await once(
      listing.on("data", (chunk) => (arrived += chunk.length)),
      "response",
    );
    await once(call("Put").end(framed(bytes("small"))), "response");
    expect(arrived).toBeLessThan(large.length / 2);
    await listed;
    expect(arrived).toBe(large.length + 5);
  });

  test("whose large answer is never read loses its connection", async () => {
    const Range = unary(() => {
      vi.useFakeTimers({ toFake: ["setTimeout", "clearTimeout"] });
      onTestFinished(() => void vi.useRealTimers());
      return Buffer.alloc(4 * MiB);
    });
    const { session, call } = await rawSession((await startServer({ handlers: { Range } })).url);
    await once(call("Range").end(framed(bytes(""))), "response");
    const closed = new Promise((resolve) => session.on("goaway", resolve).on("close", resolve));
    vi.advanceTimersByTime(UNREAD_MS).useRealTimers();
    await closed;
    expect(session.closed || session.destroyed).toBe(true);
  });

  test("carries bytes and metadata, beside HTTP on the same port", async () => {
    const Range = unary(async (_, call) =>
      bytes(`${call.metadata("token")} ${call.metadata("x")}`),
    );
    const { url } = await startServer({ handlers: { Put: echo, Range } });
    const client = grpcClient(url);
    expect(await client.ask("Put", bytes("hello"))).toEqual(bytes("hello"));
    expect(await client.ask("Range", bytes(""), { token: ["a", "b"] })).toEqual(
      bytes("a undefined"),
    );
    expect(await (await fetch(new URL("/health", url))).text()).toBe("fine");
  });

  test("fails with its handler's code and text, or as unimplemented", async () => {
    const Put = unary(() => Promise.reject(etcdError("noSpace")));
    const client = grpcClient((await startServer({ handlers: { Put } })).url);
    await expect(client.ask("Put")).rejects.toMatchObject({
      code: Code.ResourceExhausted,
      details: "etcdserver: mvcc: database space exceeded",
    });
    await expect(client.ask("Range")).rejects.toMatchObject({ code: Code.Unimplemented });
  });

  test("may exceed the request limit by 512 KiB and no more, compressed or not", async () => {
    const { url } = await startServer({ maxRequestBytes: KiB });
    const gzip = { "grpc.default_compression_algorithm": compressionAlgorithms.gzip };
    for (const client of [grpcClient(url), grpcClient(url, undefined, gzip)]) {
      expect(await client.ask("Put", Buffer.alloc(513 * KiB))).toHaveLength(513 * KiB);
      await expect(client.ask("Put", Buffer.alloc(513 * KiB + 1))).rejects.toMatchObject({
        code: Code.ResourceExhausted,
      });
    }
  });

  test("tells its handler when the client cancels or vanishes, but not after an answer", async () => {
    const { seen, handler } = waiting();
    const Put = unary((request, call) => (call.onCancel(() => seen.cancelled++), request));
    const { url } = await startServer({ handlers: { Lock: handler, Put } });
    const client = grpcClient(url);
    await client.ask("Put");
    const lock = client.ask("Lock");
    const { session, call } = await rawSession(url);
    call("Lock").end(framed(bytes("")));
    await eventually(() => expect(seen).toEqual({ started: 2, cancelled: 0 }));
    lock.cancel();
    await expect(lock).rejects.toMatchObject({ code: Code.Canceled });
    session.destroy();
    await eventually(() => expect(seen.cancelled).toBe(2));
  });

  test("ends at its deadline though the client stays silent, and not at a far one", async () => {
    const { seen, handler } = waiting();
    const { call } = await rawSession((await startServer({ handlers: { Lock: handler } })).url);
    // grpc-js's own timer overflows past 24 days, and fires at once.
    call("Lock", { "grpc-timeout": "700H" }).end(framed(bytes("")));
    const [headers] = await once(
      call("Lock", { "grpc-timeout": "50m" }).end(framed(bytes(""))),
      "response",
    );
    expect(headers["grpc-status"]).toBe(String(Code.DeadlineExceeded));
    expect(seen).toEqual({ started: 2, cancelled: 1 });
  });

  test("with no request is an error", async () => {
    const { call } = await rawSession((await startServer()).url);
    const [headers] = await once(call("Put").end(), "response");
    expect(headers["grpc-status"]).toBe(String(Code.Internal));
  });

  test.each(["throw", "reject", "stream"])("ends the process on a bug (%s)", async (how) => {
    const script = new URL("buggy-server.ts", import.meta.url).pathname;
    const run = promisify(execFile)(process.execPath, ["--import", "tsx", script, how]);
    await expect(run).rejects.toMatchObject({ code: 1, stderr: expect.stringContaining("a bug") });
  });
});

describe("a stream", () => {
  test("outlives the client's last request, and closes exactly once", async () => {
    const watch = puppet();
    const stream = grpcClient((await startServer({ handlers: { Watch: watch.handler } })).url).open(
      "Watch",
    );
    stream.write(bytes("a"));
    stream.end(bytes("b"));
    const { heard, responses } = await watch.first();
    await eventually(() => expect(heard).toEqual([bytes("a"), bytes("b"), "end"]));
    responses.send(bytes("late"));
    expect(await once(stream, "data")).toEqual([bytes("late")]);
    responses.end(etcdError("noLeader"));
    responses.end();
    expect(responses.send(bytes("never"))).toBe(false);
    expect(await stream.status).toMatchObject({ code: Code.Unavailable });
    expect(heard.slice(3)).toEqual(["close"]);
  });

  test("that is not read pushes back and holds its requests, then drains", async () => {
    const watch = puppet();
    const { url } = await startServer({ handlers: { Watch: watch.handler, Put: echo } });
    const { call, roundTrip } = await rawSession(url);
    const stream = call("Watch");
    const { heard, responses } = await watch.first();
    let sent = 0;
    while (responses.send(Buffer.alloc(100 * KiB))) sent += 100 * KiB;
    expect(sent).toBeLessThan(MiB);
    const requests = Array.from({ length: 10_000 }, () => framed(bytes("")));
    await new Promise((resolve) => stream.write(Buffer.concat(requests), resolve));
    await roundTrip();
    await roundTrip();
    expect(heard).toEqual([]);
    stream.resume();
    await eventually(() => expect(heard).toHaveLength(10_001));
    expect(heard.filter((item) => item === "drain")).toHaveLength(1);
  });

  test("closes when a client that was not reading goes away", async () => {
    const watch = puppet();
    const { session, call } = await rawSession(
      (await startServer({ handlers: { Watch: watch.handler } })).url,
    );
    call("Watch");
    const { heard, responses } = await watch.first();
    responses.send(Buffer.alloc(4 * MiB));
    session.destroy();
    await eventually(() => expect(heard.at(-1)).toBe("close"));
  });

  test("for one request ignores a second", async () => {
    const Snapshot = streamed(async function* (request) {
      yield* [request, request];
    });
    const stream = grpcClient((await startServer({ handlers: { Snapshot } })).url).open("Snapshot");
    stream.write(bytes("a"));
    stream.end(bytes("b"));
    expect(await stream.toArray()).toEqual([bytes("a"), bytes("a")]);
  });
});

describe("a connection", () => {
  test("keeps its watch through thousands of cancelled calls", async () => {
    const { seen, handler } = waiting();
    const watch = puppet();
    const handlers = { Lock: handler, Watch: watch.handler };
    const client = grpcClient((await startServer({ handlers })).url);
    const stream = client.open("Watch");
    const { responses } = await watch.first();
    for (let round = 1; round <= 25; round++) {
      const calls = Array.from({ length: 100 }, () => client.ask("Lock"));
      await eventually(() => expect(seen.started).toBe(100 * round));
      for (const call of calls) call.cancel();
      await Promise.allSettled(calls);
    }
    responses.send(bytes("still here"));
    expect(await once(stream, "data")).toEqual([bytes("still here")]);
  });

  test("is closed if it never finishes its handshake", async () => {
    const { url } = await startServer({ handshakeTimeoutMs: 100 });
    const starts = ["", "P", "PRI * HTTP/2", http2Preface.toString(), "GET /health HTTP/1.1\r\n"];
    await Promise.all(starts.map((start) => untilHungUp(url, bytes(start))));
  });

  test("does no harm with random bytes, or with calls that are reset at once", async () => {
    // Node stops reading a connection that broke the protocol, so only keepalive can close it.
    const { url } = await startServer({ keepalive: { intervalMs: 100, timeoutMs: 2000 } });
    const starts = [
      bytes(""),
      bytes("POST /v3/kv/put "),
      Buffer.concat([http2Preface, emptySettings]),
    ];
    const noises = fc.sample(fc.uint8Array({ size: "large" }), { seed: 1, numRuns: 50 });
    const sent = noises.flatMap((noise) => starts.map((start) => Buffer.concat([start, noise])));
    await Promise.all(sent.map((each) => untilHungUp(url, each, { thenEnd: true })));
    const { call, roundTrip } = await rawSession(url);
    for (const name of ["Put", "Range"]) call(name).close(2);
    await roundTrip();
    expect(await grpcClient(url).ask("Put", bytes("ok"))).toEqual(bytes("ok"));
  });
});

describe("the port", () => {
  test("of localhost is open on every loopback address", async () => {
    const { url } = await startServer({ urls: [new URL("http://localhost:0")] });
    const addresses = Object.values(networkInterfaces()).flat();
    const hasIpv6 = addresses.some((entry) => entry?.address === "::1");
    for (const host of hasIpv6 ? ["127.0.0.1", "[::1]"] : ["127.0.0.1"]) {
      expect((await fetch(`http://${host}:${url.port}/health`)).status).toBe(200);
    }
  });

  test("in use is one line for the operator", async () => {
    const { url } = await startServer();
    const advice = "the port is in use; stop the program that holds it, or choose another port";
    await expect(startServer({ urls: [url] })).rejects.toStrictEqual(
      new OperatorError(`cannot listen on ${url.origin}: ${advice}`),
    );
  });

  test("passes a route its query, and refuses other paths and methods", async () => {
    const route = (query) => ({ status: 503, contentType: "a/b", body: query.getAll("x").join() });
    const { url } = await startServer({ routes: new Map([["/q", route]]) });
    const reply = await fetch(new URL("/q?x=1&x=%20", url));
    expect([reply.status, reply.headers.get("content-type")]).toEqual([503, "a/b"]);
    expect(await reply.text()).toBe("1, ");
    expect((await fetch(new URL("/other", url))).status).toBe(404);
    expect((await fetch(new URL("/q", url), { method: "POST" })).status).toBe(405);
  });

  test("answers gRPC's health check", async () => {
    const client = grpcClient((await startServer()).url);
    const serving = Buffer.from([8, 1]);
    expect(await client.ask("/grpc.health.v1.Health/Check")).toEqual(serving);
    await expect(
      client.ask("/grpc.health.v1.Health/Check", bytes("\n\x01x")),
    ).rejects.toMatchObject({ code: Code.NotFound });
    const watch = client.open("/grpc.health.v1.Health/Watch").end(bytes(""));
    expect(await once(watch, "data")).toEqual([serving]);
  });
});

describe("closing", () => {
  test("ends streams at once, and lets unary calls finish", async () => {
    const watch = puppet();
    let answer: ((response: Buffer) => void) | undefined;
    const Put = unary(() => new Promise((resolve) => (answer = resolve)));
    const server = await startServer({ handlers: { Put, Watch: watch.handler }, drainMs: 60_000 });
    const client = grpcClient(server.url);
    const stream = client.open("Watch").resume();
    const put = client.ask("Put");
    const { heard } = await watch.first();
    await eventually(() => expect(answer).toBeDefined());
    const closed = server.close();
    expect(await stream.status).toMatchObject({ code: 14, details: "etcdserver: server stopped" });
    expect(heard).toEqual(["close"]);
    answer?.(bytes("done"));
    expect(await put).toEqual(bytes("done"));
    await closed;
    await expect(client.ask("Put")).rejects.toMatchObject({ code: Code.Unavailable });
  });

  test("cancels the unary calls that take too long", async () => {
    const { seen, handler } = waiting();
    const server = await startServer({ handlers: { Lock: handler }, drainMs: 10 });
    const lock = grpcClient(server.url).ask("Lock");
    await eventually(() => expect(seen.started).toBe(1));
    await Promise.all([server.close(), expect(lock).rejects.toMatchObject({ code: 14 })]);
    expect(seen.cancelled).toBe(1);
  });
});
