// Runs one handler for each call, and keeps the promises that api/service.ts makes to handlers.
// A call arrives over a wire (wire.ts), and lives as unary-call.ts or stream-call.ts says. What
// those two share is in open-call.ts.
import type { EtcdError } from "../../wire/errors.ts";
import { statusOf } from "./open-call.ts";
import type { CallHome, Endpoint, OpenCall } from "./open-call.ts";
import { ResponseRoom } from "./response-room.ts";
import { StreamCall } from "./stream-call.ts";
import { UnaryCall } from "./unary-call.ts";
import type { ClientConnection, Wire } from "./wire.ts";

/** The calls that are in progress on one server. */
export class Calls implements CallHome {
  readonly room = new ResponseRoom();
  // Not a Set: its discarded tables would keep finished calls alive into the old generation.
  readonly #open: OpenCall[] = [];
  #onIdle = (): void => {};
  #refusal: EtcdError | undefined;

  serve(endpoint: Endpoint, wire: Wire, connection: ClientConnection): void {
    if (this.#refusal !== undefined) return wire.sendStatus(statusOf(this.#refusal));
    const { handler } = endpoint;
    wire.start(
      handler.kind === "unary"
        ? new UnaryCall(this, endpoint, wire, connection, handler)
        : new StreamCall(this, endpoint, wire, connection, handler),
    );
  }

  add(call: OpenCall): void {
    call.slot = this.#open.push(call) - 1;
  }

  remove(call: OpenCall): void {
    const last = this.#open.pop();
    if (last !== undefined && last !== call) this.#open[(last.slot = call.slot)] = last;
    if (this.#open.length === 0) this.#onIdle();
  }

  /** Fails streams now, and the unary calls that have not finished in `graceMs`. */
  async close(error: EtcdError, graceMs: number): Promise<void> {
    this.#refusal = error;
    const abort = (calls: OpenCall[]): void => calls.forEach((call) => call.abort(error));
    abort(this.#open.filter((call) => call instanceof StreamCall));
    if (this.#open.length === 0) return;
    const timer = setTimeout(() => abort([...this.#open]), graceMs);
    await new Promise<void>((resolve) => (this.#onIdle = resolve));
    clearTimeout(timer);
  }
}
