import { subscribe, unsubscribe } from "node:diagnostics_channel";
import fc from "fast-check";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { PeerError } from "../../src/member/peer-network.ts";
import { encodePacket, Kind, PacketReader } from "../../src/transport/peer/packets.ts";
import { collect, link, relay, startPeer } from "./peer-rig.ts";
import { bytes, eventually, http2Preface, KiB, MiB } from "./rig.ts";
import { never, untilHungUp } from "./rig.ts";

const patient = { intervalMs: 600_000, timeoutMs: 600_000 };

const opening = (purpose: Kind, ...frames: Buffer[]) =>
  Buffer.concat([
    encodePacket(purpose, bytes("")),
    ...frames.map((frame) => encodePacket(Kind.Frame, frame)),
  ]);

test("packets are read whole, wherever the stream is cut", () => {
  const property = fc.property(
    fc.array(fc.uint8Array({ maxLength: 20 })),
    fc.array(fc.nat(12), { minLength: 1 }),
    (contents, cuts) => {
      const sent = contents.map((content) => Buffer.from(content));
      const stream = Buffer.concat(sent.map((content) => encodePacket(Kind.Frame, content)));
      const read: [Kind, Buffer][] = [];
      const reader = new PacketReader(20, (...packet) => read.push(packet));
      for (let at = 0, turn = 0; at < stream.length; turn++) {
        reader.read(stream.subarray(at, (at += 1 + cuts[turn % cuts.length])));
      }
      expect(read).toEqual(sent.map((content) => [Kind.Frame, content]));
    },
  );
  fc.assert(property, { seed: 1 });
});

describe("a link", () => {
  test("carries frames both ways, in order, though only one end knows the other", async () => {
    const [a, b] = [await startPeer(1n), await startPeer(2n)];
    a.network.send(2n, bytes("dropped"));
    await link(a, b);
    // Both ends send more at once than the kernel buffers.
    const sizes = [0, 1, 4 * MiB, ...Array.from({ length: 5000 }, (_, i) => i % 300), 4 * MiB];
    const frames = sizes.map((size, i) => Buffer.alloc(size, i));
    for (const frame of frames) {
      a.network.send(2n, frame);
      b.network.send(1n, frame);
    }
    for (const peer of [a, b]) {
      await eventually(() => expect(peer.frames.length).toBe(frames.length));
      expect(peer.frames.every((frame, i) => frame.equals(frames[i]))).toBe(true);
    }
    expect([a.events, b.events]).toEqual([["connected 2"], ["connected 1"]]);
  });

  test("stays in use at both ends when a second comes up, and shows who dialled", async () => {
    const [a, b] = [await startPeer(1n), await startPeer(2n)];
    const first = await relay(b.url);
    await link(a, b, first.peerUrls);
    b.network.setPeers([a]);
    await eventually(() => expect(a.greetedBy).toEqual([2n]));
    a.network.send(2n, bytes("ping!"));
    b.network.send(1n, bytes("pong!"));
    await eventually(() => expect([...a.frames, ...b.frames]).toHaveLength(2));
    expect(Buffer.concat(first.passed).toString()).toMatch(/quorate-peer\/m1;.*p.ng!.*p.ng!/s);
    expect([a.events, b.events]).toEqual([["connected 2"], ["connected 1"]]);
  });

  test("that breaks takes the other with it, so that both ends hear of the loss", async () => {
    const options = { keepalive: patient };
    const [a, b] = [await startPeer(1n, options), await startPeer(2n, options)];
    const first = await relay(b.url);
    await link(a, b, first.peerUrls);
    b.network.setPeers([a]);
    await eventually(() => expect(a.greetedBy).toEqual([2n]));
    first.kill();
    await eventually(() => expect(a.events).toEqual(["connected 2", "closed 2", "connected 2"]));
    await eventually(() => expect(b.events).toEqual(["connected 1", "closed 1", "connected 1"]));
  });

  test("to a frozen peer is closed by keepalive at both ends", async () => {
    const options = { keepalive: { intervalMs: 50, timeoutMs: 500 } };
    const [a, b] = [await startPeer(1n, options), await startPeer(2n, options)];
    const path = await relay(b.url);
    await link(a, b, path.peerUrls);
    path.freeze();
    await eventually(() => expect([a.events[1], b.events[1]]).toEqual(["closed 2", "closed 1"]));
  });

  test.each(["dialler", "listener"])("closes when its %s has too much unsent", async (end) => {
    const options = { keepalive: patient, maxUnsentBytes: 8 * MiB };
    const [a, b] = [await startPeer(1n, options), await startPeer(2n, options)];
    const path = await relay(b.url);
    await link(a, b, path.peerUrls);
    path.freeze();
    const [from, to] = end === "dialler" ? [a, b] : [b, a];
    let sent = 0;
    await eventually(() => {
      from.network.send(to.id, Buffer.alloc(MiB));
      sent++;
      expect(from.events).toContain(`closed ${to.id}`);
    });
    expect(sent).toBeLessThan(24);
  });

  test("that went stale is replaced as soon as the peer dials again", async () => {
    const options = { keepalive: patient };
    const [a, b] = [await startPeer(1n, options), await startPeer(2n, options)];
    const path = await relay(b.url);
    await link(a, b, path.peerUrls);
    path.freeze();
    const reborn = await startPeer(1n);
    await link(reborn, b);
    b.network.send(1n, bytes("hello"));
    await eventually(() => expect(reborn.frames).toEqual([bytes("hello")]));
    expect(b.events).toEqual(["connected 1", "closed 1", "connected 1"]);
  });

  test("closes on a frame that the host rejects, or that is far too large", async () => {
    const onFrame = () => {
      throw new PeerError("nonsense");
    };
    const strict = await startPeer(2n, {}, { onFrame });
    const small = await startPeer(2n, { maxFrameBytes: KiB });
    for (const b of [strict, small]) {
      const a = await startPeer(1n);
      await link(a, b);
      a.network.send(2n, Buffer.alloc(MiB));
      await eventually(() => expect([a.events[1], b.events[1]]).toEqual(["closed 2", "closed 1"]));
    }
    expect(small.frames).toEqual([]);
  });

  test("delivers the frames that were sent just before a stop", async () => {
    const [a, b] = [await startPeer(1n), await startPeer(2n)];
    await link(a, b);
    a.network.send(2n, bytes("take over"));
    await a.network.close();
    await eventually(() => expect(b.events).toContain("closed 1"));
    expect(b.frames).toEqual([bytes("take over")]);
    expect(a.events).toEqual(["connected 2"]);
  });
});

describe("dialling", () => {
  test("warns once of a peer that stays away, and says when it is back", async () => {
    const gone = await startPeer(2n);
    await gone.network.close();
    let attempts = 0;
    const count = () => attempts++;
    subscribe("net.client.socket", count);
    onTestFinished(() => void unsubscribe("net.client.socket", count));
    const a = await startPeer(1n, { warnAfterMs: 0 });
    a.network.setPeers([gone]);
    await eventually(() => expect(attempts).toBeGreaterThan(3));
    await startPeer(2n, { listenUrls: [gone.url] });
    await eventually(() => expect(a.events).toEqual(["connected 2"]));
    expect(a.log).toMatchObject([
      { level: "warn", peer: "2", reason: `connect ECONNREFUSED ${gone.url.host}` },
      { level: "info", message: "peer is reachable again" },
    ]);
  });

  test("moves on from a URL that is malformed or never answers", async () => {
    const [a, b] = [await startPeer(1n, { handshakeTimeoutMs: 500 }), await startPeer(2n)];
    const silent = await relay(b.url);
    silent.freeze();
    await link(a, b, ["nonsense", ...silent.peerUrls, ...b.peerUrls]);
  });

  test("brings back the reply to a refused greeting, and no link", async () => {
    const replies: string[] = [];
    const a = await startPeer(
      1n,
      {},
      { acceptReply: (_, reply) => !replies.push(reply.toString()) },
    );
    const answerGreeting = () => ({ reply: bytes("go away"), peer: undefined });
    const b = await startPeer(2n, { handshakeTimeoutMs: 1000 }, { answerGreeting });
    a.network.setPeers([b]);
    await eventually(() => expect(replies[0]).toBe("go away"));
    await untilHungUp(b.url, opening(Kind.Link, bytes("1"), bytes("sneaked in")));
    expect([...a.events, ...b.events, ...b.frames]).toEqual([]);
  });
});

describe("a fetch", () => {
  test("reads only as fast as its chunks are taken, and lets go when it is abandoned", async () => {
    let made = 0;
    let finished = false;
    async function* serve() {
      try {
        for (;;) yield Buffer.alloc(MiB, made++);
      } finally {
        finished = true;
      }
    }
    const [a, b] = [await startPeer(1n), await startPeer(2n, {}, { serve })];
    let taken = 0;
    for await (const chunk of a.network.fetch(b.peerUrls, bytes(""))) {
      expect([chunk.length, chunk[0]]).toEqual([MiB, taken++]);
      await new Promise((resolve) => setTimeout(resolve, 10));
      expect(made - taken).toBeLessThan(16);
      if (taken === 60) break;
    }
    await eventually(() => expect(finished).toBe(true));
  });

  test("is given up by its sender if the asker is alive but stops reading", async () => {
    let finished = false;
    async function* serve() {
      try {
        for (;;) yield Buffer.alloc(MiB);
      } finally {
        finished = true;
      }
    }
    const a = await startPeer(1n);
    const b = await startPeer(2n, { stallMs: 500, keepalive: patient }, { serve });
    const chunks = a.network.fetch(b.peerUrls, bytes(""))[Symbol.asyncIterator]();
    await chunks.next();
    await eventually(() => expect(finished).toBe(true));
    await expect(collect({ [Symbol.asyncIterator]: () => chunks })).rejects.toThrow(PeerError);
  });

  test("leaves nothing behind, however often it is tried", async () => {
    const [a, b] = [await startPeer(1n), await startPeer(2n)];
    const warn = vi.spyOn(process, "emitWarning");
    for (let i = 0; i < 30; i++) await collect(a.network.fetch(b.peerUrls, bytes("q")));
    expect(warn).not.toHaveBeenCalled();
  });

  test("tries each URL, and passes on a refusal", async () => {
    const serve = () => {
      throw new PeerError("no snapshot");
    };
    const [a, b, gone] = [
      await startPeer(1n),
      await startPeer(2n, {}, { serve }),
      await startPeer(3n),
    ];
    await gone.network.close();
    const fetchFrom = (...peers) =>
      collect(
        a.network.fetch(
          peers.flatMap((peer) => peer.peerUrls),
          bytes("q"),
        ),
      );
    expect(await fetchFrom(gone, a)).toEqual([bytes("q")]);
    await expect(fetchFrom(gone, b)).rejects.toStrictEqual(new PeerError("no snapshot"));
    await expect(fetchFrom(gone)).rejects.toBeInstanceOf(PeerError);
  });

  test.each(["stalls", "is cut", "is closed"])("fails if it %s halfway", async (how) => {
    async function* serve() {
      yield bytes("half");
      await never();
    }
    const a = await startPeer(1n, { stallMs: 600_000 });
    const path = await relay((await startPeer(2n, {}, { serve })).url);
    const chunks = a.network.fetch(path.peerUrls, bytes(""))[Symbol.asyncIterator]();
    expect((await chunks.next()).value).toEqual(bytes("half"));
    if (how === "is cut") path.kill();
    if (how === "is closed") await a.network.close();
    if (how === "stalls") vi.useFakeTimers({ toFake: ["setTimeout"] });
    const failed = expect(chunks.next()).rejects.toBeInstanceOf(PeerError);
    if (how === "stalls") (await vi.advanceTimersByTimeAsync(600_000)).useRealTimers();
    await failed;
  });
});

test("random bytes and silent connections do the peer port no harm", async () => {
  const answerGreeting = (greeting) => ({
    reply: bytes("welcome"),
    peer: greeting.toString() === "1" ? 1n : undefined,
  });
  const [a, b] = [
    await startPeer(1n),
    await startPeer(2n, { handshakeTimeoutMs: 1000 }, { answerGreeting }),
  ];
  await link(a, b);
  const attempts = fc
    .sample(fc.uint8Array(), { seed: 1, numRuns: 30 })
    .flatMap((noise) => [
      untilHungUp(b.url, Buffer.from(noise)),
      untilHungUp(b.url, Buffer.concat([http2Preface, noise])),
      untilHungUp(b.url, Buffer.concat([opening(Kind.Link), noise])),
      untilHungUp(b.url, opening(Kind.Link, Buffer.from(noise))),
      untilHungUp(b.url, opening(Kind.Fetch, Buffer.from(noise)), { thenEnd: true }),
    ]);
  await Promise.all(attempts);
  a.network.send(2n, bytes("fine"));
  await eventually(() => expect(b.frames).toEqual([bytes("fine")]));
  expect(b.events).toEqual(["connected 1"]);
});

test("a stranger that announces a large frame is cut off before it sends any", async () => {
  const b = await startPeer(2n, { handshakeTimeoutMs: 600_000, keepalive: patient });
  await untilHungUp(b.url, opening(Kind.Link, Buffer.alloc(MiB)).subarray(0, 20));
  expect(b.greetedBy).toEqual([]);
});
