import type { Clock } from "../../src/base/clock.ts";
import type { MethodName } from "../../src/wire/schema.ts";

/** A cluster as clients reach it, real or simulated. Requests and responses are encoded protobuf. */
export interface Target {
  readonly clock: Clock;
  /** The names of the members that are worth calling now. They need not be up. */
  members(): readonly string[];
  /** Rejects with the server's message, or any other. Once `timeoutMs` passes it must reject. */
  call(member: string, method: MethodName, request: Buffer, timeoutMs: number): Promise<Buffer>;
  /** The listener is never called from within `open`. */
  open(member: string, method: MethodName, listener: StreamListener): Stream;
}

export interface StreamListener {
  onMessage(response: Buffer): void;
  /** The server or the connection ended the stream. */
  onEnd(reason: string): void;
}

/** Every method is harmless once the stream has ended. */
export interface Stream {
  send(request: Buffer): void;
  /** Stops reading, so that the server feels a slow client. */
  pause(): void;
  resume(): void;
  close(): void;
}

export const sleep = (clock: Clock, ms: number) =>
  new Promise<void>((wake) => clock.after(ms, wake));
