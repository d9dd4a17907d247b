// What a caller who has not logged in can make a server hold.
import { setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";
import { expect, onTestFinished, test, vi } from "vitest";
import { Gate } from "../../../src/api/auth/gate.ts";
import { Judge } from "../../../src/api/auth/judge.ts";
import type { StreamHandler } from "../../../src/api/service.ts";
import { Connection } from "../../../src/client/connection.ts";
import { Budget } from "../../../src/proxy/budget.ts";
import { mergedWatches } from "../../../src/proxy/watch-service.ts";
import { codecs } from "../../../src/wire/schema.ts";
import { KiB, MiB, bytes, eventually, never, puppet } from "../../transport/rig.ts";
import { startServer, untilHungUp } from "../../transport/rig.ts";

const callWith = (token?: string) => ({
  metadata: (name: string) => (name === "token" ? token : undefined),
  commonName: () => undefined,
  onCancel: () => {},
});

test("a remembered token does not keep the header that it was cut from", async () => {
  setFlagsFromString("--expose-gc");
  const heapBytes = () => (runInNewContext("gc")(), process.memoryUsage().heapUsed);
  const state = { auth: { isEnabled: true } };
  const judge = new Judge({ replica: { raft: {} }, look: async (_, job) => job(state) } as never, {
    issue: never,
    verify: async () => undefined,
  });
  const before = heapBytes();
  for (let i = 0; i < 1000; i++) {
    const token = Buffer.alloc(60 * KiB, `${i} `)
      .toString()
      .slice(0, 32);
    const verdict = await judge.deliberate("Range", bytes(""), callWith(token));
    expect(verdict).toMatchObject({ message: "etcdserver: invalid auth token" });
  }
  expect(heapBytes() - before).toBeLessThan(20 * MiB);
  // Until here the judge must stay alive, or its memory would not have been counted.
  expect(await judge.deliberate("Range", bytes(""), callWith())).toBeInstanceOf(Error);
});

function stalledGate() {
  const gate = new Gate(
    { until: (holds) => vi.waitUntil(holds, 60_000) } as never,
    { admitAtOnce: () => undefined } as never,
  );
  return gate.guard("Watch", puppet().handler) as StreamHandler;
}

async function stalledProxy() {
  const { url } = await startServer({ handlers: { Watch: puppet().handler } });
  const connection = new Connection({ endpoints: url.origin });
  onTestFinished(() => connection.close());
  return mergedWatches(connection, new Budget(0), {
    maxRequestBytes: MiB,
    progressIntervalMs: 1e6,
  });
}

test.each([
  ["a member", stalledGate],
  ["the proxy", stalledProxy],
])("the requests that wait at %s are bounded over all streams", async (_, start) => {
  const handler = await start();
  const create = codecs.WatchRequest.encode({ createRequest: { key: bytes("a") } });
  // Unknown fields pad it.
  const large = Buffer.concat([create, Buffer.from("7a808040", "hex"), Buffer.alloc(MiB)]);
  const streams: ReturnType<StreamHandler["open"]>[] = [];
  const open = (...requests: Buffer[]) => {
    const stream = handler.open({ send: () => true, end: () => {} }, callWith());
    streams.push(stream);
    for (const request of requests) stream.onRequest(request);
  };
  const closeAll = () => streams.splice(0).forEach((stream) => stream.onClose());
  onTestFinished(closeAll);

  expect(() => {
    for (let i = 0; i < 100; i++) open(...Array(10).fill(large));
  }).toThrow("too many requests");
  // Others can still ask one thing at a time, and the room comes back.
  open(large);
  closeAll();
  await eventually(() => open(...Array(10).fill(large)));
});

test("requests that pile up behind a gateway stream end their connection", async () => {
  const { url } = await startServer({ handlers: { Watch: puppet().handler } });
  const request = "POST /v3/watch HTTP/1.1\r\nHost: a\r\nContent-Length: 0\r\n\r\n";
  await untilHungUp(url, bytes(request.repeat(2000)));
  expect((await fetch(new URL("/health", url))).status).toBe(200);
});
