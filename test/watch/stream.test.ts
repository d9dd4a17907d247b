import { describe, expect, test } from "vitest";
import { MAX_STREAM_WATCHERS, MAX_WAITING_BYTES, WatchStream } from "../../src/watch/stream.ts";
import { MAX_WATCHED_KEY_BYTES, MAX_WATCHERS } from "../../src/watch/watchable-store.ts";
import { etcdError } from "../../src/wire/errors.ts";
import { FilterType } from "../../src/wire/messages.ts";
import { codecs } from "../../src/wire/schema.ts";
import { bytes, headers, numbered } from "../mvcc/rig.ts";
import { EVERYTHING, MAX_REQUEST_BYTES, PROGRESS_INTERVAL_MS, WatchRig, told } from "./rig.ts";

const MiB = 1024 * 1024;
const key = bytes("a");

function start(window?: number) {
  const rig = new WatchRig();
  const client = rig.connect(window);
  return { rig, client, heard: () => rig.readAll(client).map(told) };
}

describe("creating and cancelling", () => {
  test("automatic IDs count from 0 and skip those that were chosen", () => {
    const { client, heard } = start();
    for (const watchId of [0, 1, 0, 2n ** 63n - 1n, -7]) client.create({ key, watchId });
    expect(heard()).toEqual(
      ["0", "1", "2", "9223372036854775807", "-7"].map((id) => `${id}: created (1)`),
    );
  });

  test("a refusal has ID -1, takes no ID and leaves watch 0 alone", () => {
    const { rig, client, heard } = start();
    client.create({ key });
    client.create({ key, watchId: 5 });
    client.create({ key, watchId: 5 });
    client.create({ key, rangeEnd: key });
    client.create({ key, startRevision: -1 });
    client.create({ key: bytes("b") });
    rig.put("a");
    expect(heard()).toEqual([
      "0: created (1)",
      "5: created (1)",
      "-1: created canceled mvcc: duplicate watch ID provided on the WatchStream (1)",
      "-1: created canceled mvcc: watcher range is empty (1)",
      "-1: created canceled etcdserver: mvcc: required revision has been compacted (1)",
      "1: created (1)",
      "0: put a@2 (2)",
      "5: put a@2 (2)",
    ]);
  });

  test("an empty key is a zero byte", () => {
    const { rig, client, heard } = start();
    client.create({});
    rig.put(["\0", "a"]);
    expect(heard()).toEqual(["0: created (1)", "0: put \0@2 (2)"]);
  });

  test("a cancel is answered once, and an empty request not at all", () => {
    const { rig, client, heard } = start();
    client.create();
    for (const watchId of [0, 0, 9]) client.request({ cancelRequest: { watchId } });
    client.request({});
    rig.put("a");
    expect(heard()).toEqual(["0: created (1)", "0: canceled (1)"]);
  });

  test("a start before the compaction is created, then cancelled; one at it is served", () => {
    const { rig, client, heard } = start();
    for (const value of ["x", "y", "z"]) rig.put("a", value);
    rig.compact(3);
    client.create({ key, startRevision: 2 });
    client.create({ key, startRevision: 3, prevKv: true });
    expect(heard()).toEqual([
      "0: created (4)",
      "1: created (4)",
      "0: canceled by compaction 3 (0)",
      "1: put a@3, put a@4 was y (4)",
    ]);
  });

  test("a response that is filtered away is not sent", () => {
    const { rig, client, heard } = start();
    client.create({ key, filters: [FilterType.NOPUT] });
    rig.put("a");
    expect(heard()).toEqual(["0: created (1)"]);
    rig.delete("a");
    expect(heard()).toEqual(["0: delete a@3 (3)"]);
  });

  test("watchers whose keys would take too much memory are refused, until others go", () => {
    const { client, heard } = start();
    const long = { key: Buffer.alloc(MAX_WATCHED_KEY_BYTES / 16, "k") };
    for (let i = 0; i < 17; i++) client.create(long);
    client.request({ cancelRequest: { watchId: 3 } });
    client.create(long);
    expect(heard().slice(15)).toEqual([
      "15: created (1)",
      expect.stringMatching(/^-1: created canceled etcdserver: too many watchers/),
      "3: canceled (1)",
      "16: created (1)",
    ]);
  });

  test("a stream takes only so many watchers", () => {
    const rig = new WatchRig();
    let last: readonly Buffer[] = [];
    const stream = new WatchStream({
      source: rig.watchable,
      clock: rig.clock,
      headers,
      maxRequestBytes: MAX_REQUEST_BYTES,
      progressIntervalMs: PROGRESS_INTERVAL_MS,
      random: () => 0,
      send: (parts) => (last = parts).length > 0,
      objectTo: () => undefined,
    });
    const request = codecs.WatchRequest.encode({ createRequest: { key } });
    for (let i = 0; i <= MAX_STREAM_WATCHERS; i++) stream.onRequest(request);
    expect(rig.watchable.watchers).toBe(MAX_STREAM_WATCHERS);
    expect(told(codecs.WatchResponse.decode(Buffer.concat(last)))).toContain("too many watchers");
  });

  test("a member takes only so many watchers on all its streams, until one goes", () => {
    const { rig, client, heard } = start();
    // Watchers inside the server count too, and are the cheapest to make.
    const range = { start: "b", end: undefined };
    const deaf = { onChange() {}, onCompacted() {} };
    for (let i = 1; i < MAX_WATCHERS; i++) rig.watchable.subscribe(range, 2, deaf);
    const other = rig.connect();
    other.create({ key });
    client.create({ key });
    other.request({ cancelRequest: { watchId: 0 } });
    client.create({ key });
    expect(heard()).toEqual([
      expect.stringMatching(/^-1: created canceled etcdserver: too many watchers on this server/),
      "0: created (1)",
    ]);
  });

  test("an objection refuses one watch, and on review ends those that it now covers", () => {
    const rig = new WatchRig();
    const heard: string[] = [];
    const allowed = new Set(["a", "b"]);
    const stream = new WatchStream({
      source: rig.watchable,
      clock: rig.clock,
      headers,
      maxRequestBytes: MAX_REQUEST_BYTES,
      progressIntervalMs: PROGRESS_INTERVAL_MS,
      random: () => 0,
      send: (parts) => heard.push(told(codecs.WatchResponse.decode(Buffer.concat(parts)))) > 0,
      objectTo: ({ start }) => (allowed.has(start) ? undefined : etcdError("permissionDenied")),
    });
    for (const name of "abc") {
      stream.onRequest(codecs.WatchRequest.encode({ createRequest: { key: bytes(name) } }));
    }
    allowed.delete("a");
    stream.review();
    rig.put(["a", "b", "c"]);
    rig.watchable.notify();
    const denied = "rpc error: code = PermissionDenied desc = etcdserver: permission denied";
    expect(heard.slice(2)).toEqual([
      `-1: created canceled ${denied} (1)`,
      `0: canceled ${denied} (1)`,
      "1: put b@2 (2)",
    ]);
  });
});

describe("the size of responses", () => {
  test("they are cut between revisions, and each header names the last that is covered", () => {
    const { rig, client } = start();
    rig.put("small");
    rig.put(numbered(3), Buffer.alloc(MiB));
    rig.put("unwatched");
    rig.put(["small", "smaller"]);
    client.create({ key: bytes("k"), rangeEnd: bytes("t"), startRevision: 1 });
    const shapes = rig
      .readAll(client)
      .map((r) => [r.events.length, r.header?.revision, r.fragment]);
    expect(shapes.slice(1)).toEqual([
      [1, 2n, false],
      [3, 4n, false],
      [2, 5n, false],
    ]);
  });

  test("none holds more than 1,000 revisions", () => {
    const { rig, client } = start();
    client.create();
    for (let i = 0; i < 2500; i++) rig.put("a");
    expect(rig.readAll(client).map(({ events }) => events.length)).toEqual([0, 1000, 1000, 500]);
  });

  test("fragments wait for a slow client, and nothing comes between them", () => {
    const { rig, client } = start(MiB);
    client.create({ ...EVERYTHING, fragment: true });
    client.create({ key: bytes("k0000000") });
    client.read();
    rig.put(numbered(20), Buffer.alloc(300 * 1024));
    rig.watchable.notify();
    rig.clock.settle();
    expect(client.unread).toHaveLength(1);
    expect(client.unreadBytes).toBeLessThan(MAX_REQUEST_BYTES + MiB / 2);
    const shapes = rig.readAll(client).map((r) => [r.watchId, r.events.length, r.fragment]);
    expect(shapes).toEqual([
      [0n, 6, true],
      [0n, 6, true],
      [0n, 6, true],
      [0n, 2, false],
      [1n, 1, false],
    ]);
  });
});

describe("progress", () => {
  test("a request is answered after the events that it promises", () => {
    const { rig, client, heard } = start();
    rig.put("a");
    rig.put("b");
    client.create({ key, startRevision: 1 });
    client.request({ progressRequest: {} });
    client.request({ progressRequest: {} });
    expect(heard()).toEqual([
      "0: created (3)",
      "0: put a@2 (3)",
      "-1: progress (3)",
      "-1: progress (3)",
    ]);
  });

  test("an idle watcher is answered at once", () => {
    const { client } = start();
    client.create();
    client.request({ progressRequest: {} });
    expect(client.read().map(told)).toEqual(["0: created (1)", "-1: progress (1)"]);
  });

  test("there is no answer without watchers, or with one that waits for the future", () => {
    const { rig, client, heard } = start();
    client.request({ progressRequest: {} });
    client.create({ key, startRevision: 3 });
    client.request({ progressRequest: {} });
    rig.put("b");
    expect(heard()).toEqual(["0: created (1)"]);
  });

  test("a notice follows each interval without events, for those that asked", () => {
    const { rig, client, heard } = start();
    client.create({ key, progressNotify: true });
    client.create({ key: bytes("b"), progressNotify: true });
    client.create({ key: bytes("c") });
    rig.put("a");
    heard();
    rig.clock.advance(PROGRESS_INTERVAL_MS * 1.1);
    expect(heard()).toEqual(["1: progress (2)"]);
    rig.put("other");
    rig.clock.advance(PROGRESS_INTERVAL_MS * 1.1);
    expect(heard()).toEqual(["0: progress (3)", "1: progress (3)"]);
  });
});

describe("while the store is detached", () => {
  test("requests wait, in order", () => {
    const { rig, client, heard } = start();
    rig.watchable.detach();
    client.create();
    client.request({ progressRequest: {} });
    client.request({ cancelRequest: { watchId: 0 } });
    rig.put("a");
    expect(heard()).toEqual([]);
    rig.watchable.attach(rig.store);
    expect(heard()).toEqual(["0: created (2)", "-1: progress (2)", "0: canceled (2)"]);
  });

  test("too many of them end the stream", () => {
    const { rig, client } = start();
    rig.watchable.detach();
    const create = () => client.create({ key: Buffer.alloc(MAX_WAITING_BYTES / 2) });
    create();
    expect(create).toThrow("etcdserver: too many requests");
  });
});
