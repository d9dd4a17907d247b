// One gRPC call, on a stream of Node's HTTP/2. A grpc-js channel would double the cost of a call.
import { constants } from "node:http2";
import type { ClientHttp2Stream, IncomingHttpHeaders } from "node:http2";
import { unescape } from "node:querystring";
import { StreamDecoder } from "@grpc/grpc-js/build/src/stream-decoder.js";
import { Code, EtcdError, isEtcdError } from "../wire/errors.ts";
import { PREFIX_BYTES, framed, isOneFrame } from "../wire/frame.ts";
import { CompactedError, UnavailableError } from "./errors.ts";

/** It is never called from inside a method of the link or the stream. */
export interface Listener {
  onMessage(message: Buffer): void;
  onEnd(error: EtcdError | undefined): void;
}

/** What a stream needs of its connection. */
export interface Carrier {
  /** Why the connection was cut from our side, if it was. */
  readonly failure: EtcdError | undefined;
  onStreamEnd(): void;
}

const ANY_LENGTH = -1;

export class Stream {
  readonly #http2: ClientHttp2Stream;
  readonly #carrier: Carrier;
  readonly #listener: Listener;
  /** Most calls never need one, and its small buffers are dear. */
  #decoder: StreamDecoder | undefined;
  /** The last that came. The status is in the trailers, or in the headers if nothing follows. */
  #headers: IncomingHttpHeaders = {};
  #isOver = false;

  constructor(http2: ClientHttp2Stream, carrier: Carrier, listener: Listener) {
    this.#http2 = http2;
    this.#carrier = carrier;
    this.#listener = listener;
    const onEnd = (cause?: Error): void => this.#onEnd(cause);
    http2.on("response", (headers) => this.#onResponse(headers));
    http2.on("trailers", (trailers: IncomingHttpHeaders) => (this.#headers = trailers));
    http2.on("end", onEnd).on("error", onEnd).on("close", onEnd);
  }

  get unsentBytes(): number {
    return this.#http2.writableLength;
  }

  write(message: Buffer): void {
    if (this.#http2.writable) this.#http2.write(framed(message));
  }

  /** No more will be written. */
  end(): void {
    this.#http2.end();
  }

  /** The messages of the chunk at hand still come. */
  pause(): void {
    this.#http2.pause();
  }

  resume(): void {
    if (this.#http2.isPaused()) this.#http2.resume();
  }

  cancel(error = new EtcdError(Code.Canceled, "canceled")): void {
    if (this.#isOver) return;
    this.#isOver = true;
    this.#reset();
    // The reset may never leave, if the member is frozen.
    process.nextTick(() => this.#report(error));
  }

  #onResponse(headers: IncomingHttpHeaders): void {
    this.#headers = headers;
    const status = Number(headers[":status"]);
    if (status === 200 || headers["grpc-status"] !== undefined) {
      // Not sooner, because Node may hand over data before it reports the headers.
      this.#http2.on("data", (chunk: Buffer) => this.#onData(chunk));
    } else {
      this.cancel(new EtcdError(Code.Unavailable, `the answer was HTTP ${status}, and not gRPC`));
    }
  }

  #onData(chunk: Buffer): void {
    // A copy, because the chunk is a view of all that was read with it.
    const frames =
      this.#decoder === undefined && isOneFrame(chunk)
        ? [Buffer.from(chunk)]
        : (this.#decoder ??= new StreamDecoder(ANY_LENGTH)).write(chunk);
    for (const frame of frames) {
      if (!this.#isOver) this.#listener.onMessage(frame.subarray(PREFIX_BYTES));
    }
  }

  #onEnd(cause: Error | undefined): void {
    if (this.#isOver) return;
    this.#isOver = true;
    const error = this.#outcome(cause);
    // A member that ends a call first leaves our half of it open.
    if (!this.#http2.writableFinished) this.#reset();
    this.#report(error);
  }

  #outcome(cause: Error | undefined): EtcdError | undefined {
    const { "grpc-status": code, "grpc-message": text = "" } = this.#headers;
    // An OK does not count if the messages before it were lost with the connection.
    if (code === "0" && this.#http2.readableEnded) return undefined;
    if (code !== undefined && code !== "0") {
      const error = new EtcdError(Number(code), unescape(String(text)));
      return isEtcdError(error, "compacted") ? new CompactedError() : error;
    }
    // HTTP/2 promises that a refused stream was not processed.
    if (this.#http2.rstCode === constants.NGHTTP2_REFUSED_STREAM) {
      return new UnavailableError("the member refused the call");
    }
    return this.#carrier.failure ?? new EtcdError(Code.Unavailable, describe(cause));
  }

  #reset(): void {
    this.#http2.resume().close(constants.NGHTTP2_CANCEL);
  }

  #report(error: EtcdError | undefined): void {
    this.#listener.onEnd(error);
    this.#carrier.onStreamEnd();
  }
}

function describe(error: unknown): string {
  // A name with several addresses fails once for each.
  if (error instanceof AggregateError) return error.errors.map(describe).join(", ");
  if (!(error instanceof Error)) return "the member hung up";
  return error.cause === undefined ? error.message.trim() : describe(error.cause);
}
