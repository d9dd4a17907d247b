// Methods that answer one request with many responses, such as Snapshot.
import type { EtcdError } from "../wire/errors.ts";
import { methods } from "../wire/schema.ts";
import type { MethodName } from "../wire/schema.ts";
import type { Connection, SendOptions } from "./connection.ts";
import { onAbort } from "./limit.ts";
import type { CallHeaders, Link } from "./link.ts";
import type { Listener, Stream } from "./stream.ts";

/** The call is retried, and its timeout runs, only until the first response. */
export async function* responsesTo(
  connection: Connection,
  name: MethodName,
  request: Buffer,
  options: SendOptions,
): AsyncGenerator<Buffer, void> {
  const inbox = await connection.persist(name, request, options, async (link, headers, limit) => {
    const opened = new Inbox(link, methods[name].path, headers, request);
    limit.onStop(() => opened.stream.cancel());
    await opened.hasMore();
    return opened;
  });
  const release = onAbort(options.signal, () => inbox.stream.cancel());
  try {
    while (await inbox.hasMore()) {
      options.signal?.throwIfAborted();
      yield inbox.messages.shift()!;
    }
  } catch (error) {
    options.signal?.throwIfAborted();
    throw error;
  } finally {
    release();
    inbox.stream.cancel();
  }
}

/** Reads a call's responses no faster than they are taken. */
class Inbox implements Listener {
  readonly stream: Stream;
  readonly messages: Buffer[] = [];
  #ending: EtcdError | "done" | undefined;
  #wake = (): void => {};

  constructor(link: Link, path: string, headers: CallHeaders, request: Buffer) {
    this.stream = link.open(path, headers, this);
    this.stream.write(request);
    this.stream.end();
  }

  /** Waits for a message or the end. A failure is thrown after the messages that came before it. */
  async hasMore(): Promise<boolean> {
    if (this.messages.length === 0 && this.#ending === undefined) {
      this.stream.resume();
      await new Promise<void>((resolve) => (this.#wake = resolve));
    }
    if (this.messages.length === 0 && this.#ending instanceof Error) throw this.#ending;
    return this.messages.length > 0;
  }

  onMessage(message: Buffer): void {
    this.messages.push(message);
    this.stream.pause();
    this.#wake();
  }

  onEnd(error: EtcdError | undefined): void {
    this.#ending = error ?? "done";
    this.#wake();
  }
}
