import { sizeOfAll } from "../base/bytes.ts";
import { MAX_RESPONSE_BYTES } from "../mvcc/results.ts";
import type { Headers } from "../wire/header.ts";
import type { WatchResponse } from "../wire/messages.ts";
import { countSize } from "../wire/protobuf.ts";
import { codecs } from "../wire/schema.ts";
import type { Draft } from "../wire/schema.ts";
import type { Outlet } from "./watcher.ts";

/** A response without events. */
export type Notice = Draft<Omit<WatchResponse, "header" | "events" | "fragment">>;

/** Takes one response, and tells whether there is room for more. If not, a drain must follow. */
export type Send = (parts: readonly Buffer[]) => boolean;

/** From this size on, events are shared among responses and not copied into each. */
const SHARED_BYTES = 2048;

/** The responses of one stream, in order. */
export class Outbox implements Outlet {
  isFull = false;

  readonly #send: Send;
  readonly #headers: Headers;
  /**
   * Responses that are made when the client has room. Watchers take nothing while it has none, so
   * these are the other fragments of one revision and a few notices. A client would lose events
   * if anything came between two fragments.
   */
  readonly #waiting: (() => Buffer[])[] = [];

  constructor(send: Send, headers: Headers) {
    this.#send = send;
    this.#headers = headers;
  }

  notice(revision: number, notice: Notice): void {
    const encode = (): Buffer[] => [
      codecs.WatchResponse.encode({ header: this.#headers.at(revision), ...notice }),
    ];
    if (this.#waiting.length > 0) this.#waiting.push(encode);
    else if (!this.#send(encode())) this.isFull = true;
  }

  /** Cuts the events into fragments below `limit`. Tells whether they could be sent. */
  events(revision: number, idField: Buffer, chunks: readonly Buffer[], limit: number): boolean {
    const parts = chunks.length === 1 ? [chunks] : partition(chunks, limit);
    if (parts.length === 1 && sizeOfAll(chunks) > MAX_RESPONSE_BYTES) return false;
    for (const part of parts) {
      const isFragment = part !== parts.at(-1);
      const encode = (): Buffer[] => this.#encodeEvents(revision, idField, part, isFragment);
      if (this.isFull) this.#waiting.push(encode);
      else this.isFull = !this.#send(encode());
    }
    return true;
  }

  /** The client has room again. */
  drain(): void {
    let hasRoom = true;
    while (hasRoom && this.#waiting.length > 0) hasRoom = this.#send(this.#waiting.shift()!());
    this.isFull = !hasRoom;
  }

  #encodeEvents(
    revision: number,
    idField: Buffer,
    chunks: readonly Buffer[],
    isFragment: boolean,
  ): Buffer[] {
    const fragment = Number(isFragment);
    const eventBytes = sizeOfAll(chunks);
    const isShared = eventBytes >= SHARED_BYTES;
    const size = idField.length + countSize(fragment) + (isShared ? 0 : eventBytes);
    const writer = this.#headers.begin(revision, size).raw(idField).count(7, fragment);
    if (isShared) return [writer.buffer, ...chunks];
    for (const chunk of chunks) writer.raw(chunk);
    return [writer.buffer];
  }
}

/** More than a response's header, ID and flag can take. */
const ENVELOPE_BYTES = 64;

function partition(chunks: readonly Buffer[], limit: number): Buffer[][] {
  const parts: Buffer[][] = [];
  let room = 0;
  for (const chunk of chunks) {
    if (chunk.length > room) {
      parts.push([]);
      room = limit - ENVELOPE_BYTES;
    }
    parts.at(-1)?.push(chunk);
    room -= chunk.length;
  }
  return parts;
}
