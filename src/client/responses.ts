// Methods that answer one request with many responses, such as Snapshot.
import { methods } from "../wire/schema.ts";
import type { MethodName } from "../wire/schema.ts";
import type { Connection, SendOptions } from "./connection.ts";
import { onAbort } from "./limit.ts";
import type { Stream } from "./link.ts";

interface Opened {
  readonly stream: Stream;
  readonly first: Buffer | undefined;
  readonly next: () => Promise<Buffer | undefined>;
}

/** The call is retried, and its timeout runs, only until the first response. */
export async function* responsesTo(
  connection: Connection,
  name: MethodName,
  request: Buffer,
  options: SendOptions,
): AsyncGenerator<Buffer, void> {
  const opening = connection.persist<Opened>(
    name,
    request,
    options,
    async (link, headers, limit) => {
      let deliver: (message: Buffer) => void = () => {};
      let ending: Error | "done" | undefined;
      let onEnd = (): void => {};
      const stream = link.open(methods[name].path, headers, {
        onMessage: (message) => deliver(message),
        onEnd(error) {
          ending = error ?? "done";
          onEnd();
        },
      });
      const next = (): Promise<Buffer | undefined> =>
        new Promise((resolve, reject) => {
          deliver = resolve;
          onEnd = () => (ending === "done" ? resolve(undefined) : reject(ending));
          if (ending === undefined) stream.read();
          else onEnd();
        });
      limit.onStop = () => stream.cancel();
      stream.write(request);
      stream.end();
      return { stream, first: await next(), next };
    },
  );
  const { stream, first, next } = await opening;
  const release = onAbort(options.signal, () => stream.cancel());
  try {
    for (let message = first; message !== undefined; message = await next()) yield message;
  } catch (error) {
    options.signal?.throwIfAborted();
    throw error;
  } finally {
    release();
    stream.cancel();
  }
}
