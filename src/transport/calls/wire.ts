// What gRPC and the JSON gateway each provide, so that the same code runs the calls of both.
import type { EtcdError } from "../../wire/errors.ts";

/** One call's messages. This is the shape of a grpc-js call; the JSON gateway imitates it. */
export interface Wire {
  start(listener: WireListener): void;
  header(name: string): string | undefined;
  /** Asks for one more message, or the end of them. */
  startRead(): void;
  /** `onSent` waits while the client does not read, and never runs once it has gone. */
  sendMessage(message: Buffer, onSent: () => void): void;
  /** Like `sendMessage` of the parts joined. */
  sendParts?(parts: readonly Buffer[], onSent: () => void): void;
  sendStatus(status: Status): void;
  /** Sends the message and ends the call with OK. */
  sendOnlyMessage(message: Buffer): void;
}

export interface WireListener {
  onReceiveMetadata(): void;
  onReceiveMessage(message: Buffer): void;
  onReceiveHalfClose(): void;
  /** The call is over. This follows a status too. */
  onCancel(): void;
  /** Ends the call behind its handler's back, so the handler sees it as cancelled. */
  abort(error: EtcdError): void;
}

export interface Status {
  readonly code: number;
  readonly details: string;
}

/** The connection that a call came over. */
export interface ClientConnection {
  readonly commonName: string | undefined;
  /** The client has probably reset one of its streams. */
  onReset(): void;
}
