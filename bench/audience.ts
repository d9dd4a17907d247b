import assert from "node:assert/strict";
import { type ClientHttp2Stream, constants } from "node:http2";
import { type Deferred, deferred } from "../src/base/deferred.ts";
import type { WatchCreateRequest } from "../src/wire/messages.ts";
import { type Draft, methods } from "../src/wire/schema.ts";
import { putsOf, revisionOf, under, write } from "./data.ts";
import { encode, skim } from "./line.ts";
import { type Sample, rate, times } from "./measure.ts";
import type { Site } from "./site.ts";

const WATCH = { created: 3, canceled: 4, events: 11 } as const;

/** Counts what arrives, against what is due. */
export class Tally {
  #due = 0;
  #arrived = 0;
  #failure: Error | undefined;
  readonly #waiting: (Deferred<void> & { due: number })[] = [];

  add(count: number): void {
    this.#arrived += count;
    if (this.#arrived > this.#due) this.fail(new Error("more arrived than was due"));
    while (this.#waiting[0] && this.#waiting[0].due <= this.#arrived) {
      this.#waiting.shift()!.resolve();
    }
  }

  fail(error: Error): void {
    this.#failure ??= error;
    for (const { reject } of this.#waiting.splice(0)) reject(error);
  }

  /** Resolves once `cause` has brought `count` more. */
  async expect(count: number, cause: () => unknown): Promise<void> {
    assert.ifError(this.#failure);
    const arrival = { ...deferred<void>(), due: (this.#due += count) };
    this.#waiting.push(arrival);
    await Promise.all([arrival.promise, cause()]);
  }
}

/** Watchers, dealt over streams and members. */
export class Audience implements Disposable {
  readonly events = new Tally();
  readonly #created = new Tally();
  readonly #site: Site;
  readonly #streams: ClientHttp2Stream[];

  constructor(site: Site, streams = 1) {
    this.#site = site;
    const fail = (error = new Error("a watch ended")): void => {
      this.events.fail(error);
      this.#created.fail(error);
    };
    const onMessage = (message: Buffer): void => {
      const fields = skim(message);
      if (fields[WATCH.canceled]) fail();
      this.#created.add(fields[WATCH.created]!);
      this.events.add(fields[WATCH.events]!);
    };
    this.#streams = times(streams, (at) => site.line(at).open(methods.Watch.path, onMessage, fail));
  }

  /** Encodes the requests now. The function that it returns sends them. */
  prepare(watches: readonly Draft<WatchCreateRequest>[]): () => Promise<void> {
    const frames = watches.map((createRequest) => encode("Watch", { createRequest }).frame);
    const streams = this.#streams;
    const shares = streams.map((_, own) => frames.filter((_, at) => at % streams.length === own));
    const send = (): unknown => shares.map((share, at) => streams[at]!.write(Buffer.concat(share)));
    return () => this.#created.expect(watches.length, send);
  }

  async watch(watches: readonly Draft<WatchCreateRequest>[]): Promise<void> {
    // A member that lags would report earlier writes too.
    await Promise.all(this.#site.lines.map(revisionOf));
    await this.prepare(watches)();
  }

  [Symbol.dispose](): void {
    // This may run inside Node's handling of a reset, where `destroy` loops for good.
    for (const stream of this.#streams) stream.close(constants.NGHTTP2_CANCEL);
  }
}

/** Each writer puts again once all `watchers` have been told. */
export function eventRate(
  site: Site,
  events: Tally,
  watchers: number,
  put: (client: number) => Promise<unknown>,
): Promise<Sample> {
  const step = (client: number): Promise<void> => events.expect(watchers, () => put(client));
  return rate(site, 16, step, { unit: "events/s", weight: watchers });
}

export async function fanOut(
  site: Site,
  watchers: number,
  { valueBytes = 256, prevKv = false, streams = Math.min(watchers, 30) } = {},
): Promise<Sample> {
  const prefix = `/fan-out-${watchers}-${valueBytes}/`;
  const [put] = putsOf(prefix, 1, valueBytes);
  using audience = new Audience(site, streams);
  await audience.watch(times(watchers, () => ({ ...under(prefix), prevKv })));
  return await eventRate(site, audience.events, watchers, (at) => write(site.line(at), put!));
}
