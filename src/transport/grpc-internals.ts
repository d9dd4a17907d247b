// All that a server uses of grpc-js's private parts. package.json pins its version for this file's
// sake, and test/transport/grpc-internals.test.ts fails if an upgrade moves one of them.
import type {
  Http2Server,
  IncomingHttpHeaders,
  ServerHttp2Session,
  ServerHttp2Stream,
  ServerOptions,
} from "node:http2";
import type { ChannelOptions, Server } from "@grpc/grpc-js";
import type { Handler } from "@grpc/grpc-js/build/src/server-call.js";
import { BaseServerInterceptingCall } from "@grpc/grpc-js/build/src/server-interceptors.js";
import { UNREAD_MS } from "../api/service.ts";
import { sizeOfAll } from "../base/bytes.ts";
import { returnBuffer } from "../base/large-buffers.ts";
import { etcdError } from "../wire/errors.ts";
import { PREFIX_BYTES, framed, isOneFrame } from "../wire/frame.ts";
import { NO_BYTES } from "../wire/protobuf.ts";

interface PrivateServer {
  readonly commonServerOptions: ServerOptions;
  readonly http2Servers: ReadonlyMap<Http2Server, unknown>;
  _streamHandler(extra: unknown, stream: ServerHttp2Stream, headers: IncomingHttpHeaders): void;
}

interface PrivateCall {
  readonly stream: ServerHttp2Stream;
  readonly decoder: {
    /** 0 between messages. */
    readonly readState: number;
    readonly readMessageSize: number;
    readonly readMessageRemaining: number;
    readPartialMessage: Buffer[];
  };
  readonly listener: { onReceiveMessage(message: Buffer): void } | null;
  readonly readQueue: readonly unknown[];
  readonly maxReceiveMessageSize: number;
  isReadPending: boolean;
  metadataSent: boolean;
  handleDataFrame(chunk: Buffer): void;
  checkCancelled(): boolean;
  serializeMessage(message: Buffer): Buffer;
}

const serverParts = (server: Server): PrivateServer => server as unknown as PrivateServer;

/** The server has no option for this, and the default is 64 KiB. Call it before any injector. */
export function setStreamWindow(server: Server, initialWindowSize: number): void {
  const options = serverParts(server).commonServerOptions;
  options.settings = { ...options.settings, initialWindowSize };
}

/** Call it after the injector is made. */
export function onSession(server: Server, listener: (session: ServerHttp2Session) => void): void {
  for (const http2 of serverParts(server).http2Servers.keys()) http2.on("session", listener);
}

/** Offers each new stream to `take`; grpc-js refuses the rest. Call it before any injector. */
export function takeStreams(
  server: Server,
  take: (stream: ServerHttp2Stream, headers: IncomingHttpHeaders) => boolean,
): void {
  const parts = serverParts(server);
  const refuse = parts._streamHandler.bind(server);
  parts._streamHandler = (extra, stream, headers) => {
    if (!take(stream, headers)) refuse(extra, stream, headers);
  };
}

/** Memory for the requests that have arrived only in part. */
export interface Room {
  freeBytes: number;
}

const unchanged = (bytes: Buffer): Buffer => bytes;
const passThrough = { path: "", serialize: unchanged, deserialize: unchanged };
const noHeaders = {};
const responseHeaders = { ":status": 200, "content-type": "application/grpc" };
// Node adds a missing `endStream` to its copy, and V8 would make a new class for each such copy.
const responseOptions = { endStream: false, waitForTrailers: true, sendDate: false };
const okTrailers = { "grpc-status": "0" };

/** A longer message is cheaper to write beside its prefix than to copy behind it. */
const MAX_COPIED_BYTES = 16 * 1024;
/** Node sends all that it was given before it serves the connection's other calls, or reads it. */
const PIECE_BYTES = 1024 * 1024;

function ignore(): void {}

function sendOk(this: ServerHttp2Stream): void {
  this.sendTrailers(okTrailers);
}

const basePrototype = BaseServerInterceptingCall.prototype as unknown as PrivateCall;

/** Most chunks are one awaited, uncompressed message, which needs no copy, queue or promise. */
function deliverWhole(call: PrivateCall, chunk: Buffer): boolean {
  const isAwaited =
    call.isReadPending && call.readQueue.length === 0 && call.decoder.readState === 0;
  const size = chunk.length - PREFIX_BYTES;
  if (
    !isAwaited ||
    !isOneFrame(chunk) ||
    size > call.maxReceiveMessageSize ||
    call.checkCancelled()
  )
    return false;
  call.isReadPending = false;
  call.listener?.onReceiveMessage(chunk.subarray(PREFIX_BYTES));
  return true;
}

/**
 * The call that grpc-js builds its handlers and interceptors on, with nothing around it. It is not
 * shown the request's headers, which it would copy and check one by one, and it answers with only
 * the headers that gRPC requires.
 */
export class BareCall extends BaseServerInterceptingCall {
  readonly #headers: IncomingHttpHeaders;

  constructor(stream: ServerHttp2Stream, headers: IncomingHttpHeaders, options: ChannelOptions) {
    const encoding = headers["grpc-encoding"];
    const shown = encoding === undefined ? noHeaders : { "grpc-encoding": encoding };
    super(stream, shown, null, passThrough as Handler<Buffer, Buffer>, options);
    this.#headers = headers;
    // A stream that fails also closes, which cancels the call.
    stream.on("error", ignore);
  }

  header(name: string): string | undefined {
    // Node joins the values of a repeated header.
    const value = this.#headers[name]?.toString();
    return value?.includes(", ") === true ? value.slice(0, value.indexOf(", ")) : value;
  }

  /**
   * HTTP/2 interleaves a connection's streams, so a burst of large requests arrives side by side,
   * and all of it would be in memory before any handler could refuse one.
   */
  receiveWithin(room: Room): void {
    const parts = this as unknown as PrivateCall;
    const { stream, decoder } = parts;
    let heldBytes = 0;
    const hold = (bytes: number): void => {
      room.freeBytes -= bytes - heldBytes;
      heldBytes = bytes;
    };
    let release: (() => void) | undefined;
    const count = (): void => {
      const { readMessageSize: size, readMessageRemaining: missing } = decoder;
      hold(missing === 0 ? 0 : size - missing);
      if (heldBytes === 0) return;
      if (release === undefined) stream.once("close", (release = () => hold(0)));
      if (room.freeBytes >= 0) return;
      const { code, message } = etcdError("tooManyRequests");
      this.sendStatus({ code: code as number, details: message });
      // The reset follows the status, and tells the client to send no more.
      setImmediate(() => stream.close());
      stream.removeAllListeners("data");
      decoder.readPartialMessage = [];
      release();
    };
    // V8 would make a function that is assigned straight to a property in the old generation.
    const onChunk = (chunk: Buffer): void => {
      if (deliverWhole(parts, chunk)) return;
      basePrototype.handleDataFrame.call(parts, chunk);
      count();
    };
    parts.handleDataFrame = onChunk;
  }

  override sendMetadata(): void {
    const parts = this as unknown as PrivateCall;
    parts.metadataSent = true;
    parts.stream.respond(responseHeaders, responseOptions);
  }

  override sendMessage(message: Buffer, onSent: () => void): void {
    if (message.length < MAX_COPIED_BYTES) return super.sendMessage(message, onSent);
    const { stream } = this as unknown as PrivateCall;
    this.sendParts([message], () => {
      if (!stream.closed && !stream.destroyed) returnBuffer(message);
      onSent();
    });
  }

  /** The parts go to the socket as they are, so many calls can share them. */
  sendParts(parts: readonly Buffer[], onSent: () => void): void {
    const call = this as unknown as PrivateCall;
    if (call.checkCancelled()) return;
    if (!call.metadataSent) this.sendMetadata();
    // Each write costs more than copying a short first part behind the prefix.
    let next = parts[0]!.length < MAX_COPIED_BYTES ? 1 : 0;
    let last = framed(next === 1 ? parts[0]! : NO_BYTES, sizeOfAll(parts));
    const { stream } = call;
    stream.cork();
    for (; next < parts.length; last = parts[next++]!) stream.write(last);
    stream.write(last, (error) => {
      if (!error) onSent();
    });
    stream.uncork();
  }

  sendOnlyMessage(message: Buffer): void {
    const parts = this as unknown as PrivateCall;
    if (parts.checkCancelled()) return;
    this.sendMetadata();
    const stream = parts.stream.on("wantTrailers", sendOk);
    if (message.length < MAX_COPIED_BYTES) return void stream.end(parts.serializeMessage(message));
    const stall = setTimeout(() => stream.session?.destroy(), UNREAD_MS);
    stream.once("close", () => clearTimeout(stall));
    const sendFrom = (start: number): void => {
      stall.refresh();
      const end = start + PIECE_BYTES;
      const isLast = end >= message.length;
      stream.write(message.subarray(start, end), (error) => {
        // After a reset, the socket may still be sending these bytes.
        if (error || stream.closed || stream.destroyed) return;
        if (isLast) returnBuffer(message);
        else sendFrom(end);
      });
      if (isLast) stream.end();
    };
    stream.write(framed(NO_BYTES, message.length));
    sendFrom(0);
  }
}
