import { codecs } from "../../src/wire/schema.ts";
import type { Delivery, History, Operation, Request, Watch } from "./history.ts";
import type { Stream, Target } from "./target.ts";
import { exchangeFor, toPair, toSpan } from "./wire.ts";

export interface OpenWatch extends Pick<Stream, "pause" | "resume" | "close"> {
  /** The last revision that it has been told all about. */
  revision: number;
  isOpen: boolean;
  askProgress(): void;
}

/** Makes calls, and writes down all that happens. */
export class Recorder {
  readonly history: History = { operations: [], watches: [] };
  /** The latest that any client has seen. */
  revision = 1;

  constructor(private readonly target: Target) {}

  /** Never rejects: the operation holds the reply or the error. */
  async perform(client: number, member: string, request: Request, timeoutMs: number) {
    const { target } = this;
    const { method, bytes, read } = exchangeFor(request);
    const operation: Operation = { client, member, request, startMs: target.clock.now() };
    this.history.operations.push(operation);
    const call =
      request.kind === "renew"
        ? this.renew(member, bytes, timeoutMs)
        : target.call(member, method, bytes, timeoutMs);
    await call.then(
      (response) => (operation.reply = read(response)),
      (error: Error) => (operation.error = error.message),
    );
    operation.endMs = target.clock.now();
    this.revision = Math.max(this.revision, operation.reply?.revision ?? 0);
    return operation;
  }

  watch(asked: Omit<Watch, "deliveries">): OpenWatch {
    const { member, startRevision, withPrevious } = asked;
    const deliveries: Delivery[] = [];
    this.history.watches.push({ ...asked, deliveries });
    const onMessage = (bytes: Buffer) => {
      const { header, created, canceled, compactRevision, events } =
        codecs.WatchResponse.decode(bytes);
      if (!open.isOpen || (created && !canceled)) return;
      const atMs = this.target.clock.now();
      if (compactRevision > 0n) {
        deliveries.push({
          atMs,
          revision: 0,
          events: [],
          compactRevision: Number(compactRevision),
        });
      }
      if (canceled) return open.close();
      open.revision = Number(header?.revision);
      this.revision = Math.max(this.revision, open.revision);
      deliveries.push({
        atMs,
        revision: open.revision,
        events: events.map(({ kv, prevKv }) => ({
          pair: toPair(kv!),
          previous: prevKv ? toPair(prevKv) : undefined,
        })),
      });
    };
    const stream = this.target.open(member, "Watch", { onMessage, onEnd: () => open.close() });
    const open: OpenWatch = {
      revision: startRevision - 1,
      isOpen: true,
      askProgress: () => stream.send(codecs.WatchRequest.encode({ progressRequest: {} })),
      pause: () => stream.pause(),
      resume: () => stream.resume(),
      close() {
        open.isOpen = false;
        stream.close();
      },
    };
    const createRequest = { ...toSpan(asked), startRevision, prevKv: withPrevious };
    stream.send(codecs.WatchRequest.encode({ createRequest }));
    return open;
  }

  private renew(member: string, request: Buffer, timeoutMs: number): Promise<Buffer> {
    let end = () => {};
    return new Promise<Buffer>((onMessage, reject) => {
      const onEnd = (reason: string) => reject(new Error(reason));
      const stream = this.target.open(member, "LeaseKeepAlive", { onMessage, onEnd });
      const cancel = this.target.clock.after(timeoutMs, () => onEnd("deadline exceeded"));
      end = () => {
        cancel();
        stream.close();
      };
      stream.send(request);
    }).finally(() => end());
  }
}
