// Clients' connections. Partitions never cut them, so that clients do reach members that are stale.
import type { Call, Conversation } from "../../src/api/service.ts";
import { EtcdError } from "../../src/wire/errors.ts";
import type { MethodName } from "../../src/wire/schema.ts";
import type { Stream, StreamListener, Target } from "../history/target.ts";
import type { Cluster } from "./cluster.ts";
import type { Run } from "./machine.ts";

/** A stream pushes back once this many of its responses are unread. */
const WINDOW = 3;

export class Clients implements Target {
  constructor(private readonly cluster: Cluster) {}

  get clock() {
    return this.cluster.clock;
  }

  members(): string[] {
    return this.cluster.voters.map(({ name }) => name);
  }

  call(member: string, method: MethodName, request: Buffer, timeoutMs: number): Promise<Buffer> {
    return new Promise((resolve, reject) => {
      const fail = (reason: string) => {
        cancelTimer();
        connection.cancel();
        reject(new Error(reason));
      };
      const cancelTimer = this.clock.after(timeoutMs, () => fail("deadline exceeded"));
      const connection = new Connection(this.cluster, member, fail);
      connection.toServer(async (run) => {
        const handler = run.handlers![method];
        if (handler?.kind !== "unary") throw new Error(`${method} is not served`);
        const response = await handler.answer(request, connection.call);
        connection.finish(() => {
          cancelTimer();
          resolve(response);
        });
      });
    });
  }

  open(member: string, method: MethodName, listener: StreamListener): Stream {
    const connection = new Connection(this.cluster, member, (reason) => listener.onEnd(reason));
    let conversation: Conversation | undefined;
    let unread = 0;
    let held: Buffer[] | undefined;
    const read = (response: Buffer) => {
      if (held) return void held.push(response);
      listener.onMessage(response);
      connection.toServer(() => unread-- === WINDOW && conversation?.onDrain());
    };
    const send = (response: Buffer) => {
      connection.toClient(() => read(response));
      if (++unread === WINDOW) this.cluster.mark("a stream pushed back");
      return unread < WINDOW;
    };
    connection.toServer((run) => {
      const handler = run.handlers![method];
      if (handler?.kind !== "stream") throw new Error(`${method} is not served`);
      const end = (error?: EtcdError) => connection.finish(() => listener.onEnd(`${error}`));
      conversation = handler.open({ send, end }, connection.call);
      connection.onOver = () => conversation?.onClose();
    });
    return {
      send: (request) => connection.toServer(() => conversation?.onRequest(request)),
      pause: () => void (held ??= []),
      resume() {
        const responses = held ?? [];
        held = undefined;
        responses.forEach(read);
      },
      close: () => connection.cancel(),
    };
  }
}

/** Carries one call, in order in each direction. */
class Connection {
  readonly call: Call = {
    metadata: () => undefined,
    commonName: () => undefined,
    onCancel: (listener) => void this.cancelListeners.push(listener),
  };
  onOver = () => {};

  private readonly run: Run | undefined;
  private readonly cancelListeners: (() => void)[] = [];
  private isClientDone = false;
  private isServerDone = false;
  private atServerMs = 0;
  private atClientMs = 0;

  constructor(
    private readonly cluster: Cluster,
    member: string,
    private readonly onError: (reason: string) => void,
  ) {
    const machine = cluster.machine(member);
    this.run = machine.isUp ? machine.run : undefined;
    if (this.run) this.run.onEnd.add(this.onLost);
    else this.onLost();
  }

  toServer(action: (run: Run) => unknown): void {
    const { run } = this;
    const serve = async () => {
      try {
        if (!this.isServerDone) await action(run!);
      } catch (error) {
        if (error instanceof EtcdError) this.finish(() => this.onError(error.message));
        else this.cluster.scheduler.fail(error);
      }
    };
    this.atServerMs = Math.max(this.atServerMs, this.arrivalMs());
    run?.process.at(this.atServerMs, () => void serve());
  }

  toClient(action: () => void): void {
    if (this.isServerDone) return;
    this.atClientMs = Math.max(this.atClientMs, this.arrivalMs());
    this.cluster.clock.at(this.atClientMs, () => this.isClientDone || action());
  }

  /** The server ends the call. */
  finish(tellClient: () => void): void {
    if (this.isServerDone) return;
    this.toClient(tellClient);
    this.isServerDone = true;
    this.run?.onEnd.delete(this.onLost);
    this.run?.process.soon(() => this.onOver());
  }

  /** The client does. */
  cancel(): void {
    if (this.isClientDone) return;
    this.isClientDone = true;
    this.toServer(() => {
      for (const listener of this.cancelListeners) listener();
      this.finish(() => {});
    });
  }

  private readonly onLost = () => this.finish(() => this.onError("the connection is lost"));

  private arrivalMs(): number {
    return this.cluster.scheduler.nowMs + 0.05 + this.cluster.random.next();
  }
}
