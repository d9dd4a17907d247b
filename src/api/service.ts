// What a transport needs to serve etcd's methods. Requests and responses are encoded protobuf.
import type { Caller } from "../auth/caller.ts";
import { EtcdError } from "../wire/errors.ts";
import type { Methods } from "../wire/messages.ts";
import { methods } from "../wire/schema.ts";
import type { Draft, MethodName } from "../wire/schema.ts";

/**
 * A client that reads nothing for this long is cut off, where the wait costs others: a large
 * response holds memory, and a backup keeps compactions from freeing space.
 */
export const UNREAD_MS = 60_000;

export interface Call {
  /** The first value of a metadata entry, by its lower-case name. */
  metadata(name: string): string | undefined;
  /** The common name in the client's verified certificate. */
  commonName(): string | undefined;
  /** Runs `listener` if the client goes away, or its deadline passes, before the call ends. */
  onCancel(listener: () => void): void;
  /** Sets memory aside for the response until the client has read it, if there is any to spare. */
  reserve?(bytes: number): boolean;
  /** Set by a service that must learn what became of a write, however long that takes. */
  readonly writeTimeoutMs?: number;
  /** Set by the gate (api/auth/gate.ts), never by a transport. Without it, the caller is nobody. */
  readonly caller?: Caller;
  /** Set by the gate while it passes on a watch request that must be turned down. */
  readonly refusal?: EtcdError | undefined;
}

/** Messages to one client. The methods do nothing once the stream has closed. */
export interface Responses {
  /**
   * Always takes the message, and may use its memory again if that was borrowed. After `false`,
   * send no more than you must until `onDrain`.
   */
  send(message: Buffer): boolean;
  /** Like `send` of the parts joined, where the transport can spare that copy. */
  sendParts?(parts: readonly Buffer[]): boolean;
  /** Ends the call after the messages already sent. */
  end(error?: EtcdError): void;
}

/** Sends a message that comes in parts, in the cheapest way that the transport offers. */
export function sendOver(responses: Responses): (parts: readonly Buffer[]) => boolean {
  return (parts) =>
    parts.length === 1
      ? responses.send(parts[0]!)
      : (responses.sendParts?.(parts) ?? responses.send(Buffer.concat(parts)));
}

/** The server's side of a streaming call. */
export interface Conversation {
  /** No requests arrive while the responses are backed up. A thrown `EtcdError` ends the call. */
  onRequest(request: Buffer): void;
  /** The client will send no more, but may go on reading. */
  onRequestsEnd(): void;
  onDrain(): void;
  /** The call is over, for whatever reason. It is called exactly once, and last. */
  onClose(): void;
}

/** An `EtcdError` goes to the client. Any other error is a bug, and ends the process. */
export interface UnaryHandler {
  readonly kind: "unary";
  readonly answer: (request: Buffer, call: Call) => Buffer | Promise<Buffer>;
}

/** For every method that streams responses, whether it takes one request or many. */
export interface StreamHandler {
  readonly kind: "stream";
  readonly open: (responses: Responses, call: Call) => Conversation;
}

export type Handler = UnaryHandler | StreamHandler;

/** A method that is left out answers Unimplemented. */
export type Handlers = { readonly [Name in MethodName]?: Handler };

export function unary(answer: UnaryHandler["answer"]): UnaryHandler {
  return { kind: "unary", answer };
}

type Reply<Name extends MethodName> = Draft<Methods[Name]["response"]>;

/** A handler that works with decoded messages. */
export function decoded<Name extends MethodName>(
  name: Name,
  answer: (request: Methods[Name]["request"], call: Call) => Reply<Name> | Promise<Reply<Name>>,
): UnaryHandler {
  const { request, response } = methods[name];
  return unary(async (bytes, call) => response.encode(await answer(request.decode(bytes), call)));
}

/** A handler for one request that is answered by many messages, made as fast as they are read. */
export function streamed(
  produce: (request: Buffer, call: Call) => AsyncIterable<Buffer>,
): StreamHandler {
  const open = (responses: Responses, call: Call): Conversation => {
    let closed = false;
    let wake = (): void => {};
    const pump = async (request: Buffer): Promise<void> => {
      try {
        for await (const message of produce(request, call)) {
          if (!closed && !responses.send(message)) await new Promise<void>((go) => (wake = go));
          if (closed) return;
        }
        responses.end();
      } catch (error) {
        if (!(error instanceof EtcdError)) throw error;
        responses.end(error);
      }
    };
    return {
      onRequest: (request) => void pump(request),
      onRequestsEnd: () => {},
      onDrain: () => wake(),
      onClose: () => {
        closed = true;
        wake();
      },
    };
  };
  return { kind: "stream", open };
}
