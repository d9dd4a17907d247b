// The life of any call: its deadline, its share of memory, and the ways in which it can end.
import type { Call, Handler } from "../../api/service.ts";
import { LONGEST_TIMER_MS } from "../../base/clock.ts";
import { Code, EtcdError } from "../../wire/errors.ts";
import { crash } from "../crash.ts";
import type { MethodTraffic } from "../metrics/traffic.ts";
import { LARGE_BYTES } from "./response-room.ts";
import type { ResponseRoom } from "./response-room.ts";
import type { ClientConnection, Status, Wire, WireListener } from "./wire.ts";

export interface Endpoint {
  readonly handler: Handler;
  readonly requestStream: boolean;
  readonly traffic?: MethodTraffic;
}

/** What a call needs of its server. */
export interface CallHome {
  readonly room: ResponseRoom;
  add(call: OpenCall): void;
  remove(call: OpenCall): void;
}

const ok: Status = { code: Code.OK, details: "" };
export const statusOf = ({ code, message }: EtcdError): Status => ({ code, details: message });
export const noRequest = (): EtcdError => new EtcdError(Code.Internal, "grpc: no request was sent");

const deadlineExceeded = (): EtcdError =>
  new EtcdError(Code.DeadlineExceeded, "context deadline exceeded");

const MS_PER_UNIT: Record<string, number> = { H: 3.6e6, M: 6e4, S: 1e3, m: 1, u: 1e-3, n: 1e-6 };

/** What a handler sees of its call. */
export class CallView implements Call {
  readonly #call: OpenCall;

  constructor(call: OpenCall) {
    this.#call = call;
  }

  metadata(name: string): string | undefined {
    return this.#call.wire.header(name);
  }

  commonName(): string | undefined {
    return this.#call.connection.commonName;
  }

  onCancel(listener: () => void): void {
    this.#call.addCancelListener(listener);
  }

  reserve(bytes: number): boolean {
    return bytes < LARGE_BYTES || this.#call.reserve(bytes);
  }
}

export abstract class OpenCall<Kind extends Handler = Handler> implements WireListener {
  readonly wire: Wire;
  readonly connection: ClientConnection;
  /** Its place among the open calls. */
  slot = 0;
  protected readonly endpoint: Endpoint;
  protected readonly handler: Kind;
  protected state: "open" | "ended" | "cancelled" = "open";
  readonly #home: CallHome;
  #cancelListeners: (() => void)[] | undefined;
  #startedAt = 0;
  #reservedBytes = 0;
  #deadline: NodeJS.Timeout | undefined;

  constructor(
    home: CallHome,
    endpoint: Endpoint,
    wire: Wire,
    connection: ClientConnection,
    handler: Kind,
  ) {
    this.#home = home;
    this.endpoint = endpoint;
    this.wire = wire;
    this.connection = connection;
    this.handler = handler;
  }

  onReceiveMetadata(): void {
    this.#home.add(this);
    this.#startedAt = this.endpoint.traffic?.onStart() ?? 0;
    this.begin();
  }

  protected abstract begin(): void;
  abstract onReceiveMessage(message: Buffer): void;
  abstract onReceiveHalfClose(): void;

  /** A read that starts over asks again. A call that is over has nobody to answer. */
  reserve(bytes: number): boolean {
    this.#release();
    if (this.state !== "open" || !this.#home.room.take(bytes)) return false;
    this.#reservedBytes = bytes;
    return true;
  }

  #release(): void {
    this.#home.room.giveBack(this.#reservedBytes);
    this.#reservedBytes = 0;
  }

  onCancel(): void {
    this.#release();
    if (this.state !== "open") return;
    this.connection.onReset();
    this.#cancel(Code.Canceled);
  }

  addCancelListener(listener: () => void): void {
    if (this.state === "cancelled") queueMicrotask(listener);
    if (this.state !== "open") return;
    (this.#cancelListeners ??= []).push(listener);
    this.enforceDeadline();
  }

  end(error?: EtcdError): void {
    if (this.state !== "open") return;
    this.wire.sendStatus(error === undefined ? ok : statusOf(error));
    this.leave("ended", error?.code ?? Code.OK);
  }

  abort(error: EtcdError): void {
    if (this.state !== "open") return;
    this.wire.sendStatus(statusOf(error));
    this.connection.onReset();
    this.#cancel(error.code);
  }

  /** Clients keep their own deadlines, so only a call that can be stopped pays for a timer. */
  protected enforceDeadline(): void {
    const [, count, unit = ""] = /^(\d+)(\w)$/.exec(this.wire.header("grpc-timeout") ?? "") ?? [];
    const timeoutMs = Math.ceil(Number(count) * (MS_PER_UNIT[unit] ?? NaN));
    if (timeoutMs <= LONGEST_TIMER_MS) {
      this.#deadline ??= setTimeout(() => this.abort(deadlineExceeded()), timeoutMs);
    }
  }

  protected fail(error: unknown): void {
    if (error instanceof EtcdError) this.end(error);
    else crash(error);
  }

  protected leave(state: "ended" | "cancelled", code: Code): void {
    this.state = state;
    clearTimeout(this.#deadline);
    this.endpoint.traffic?.onEnd(code, this.#startedAt);
    this.#home.remove(this);
  }

  #cancel(code: Code): void {
    this.leave("cancelled", code);
    for (const listener of this.#cancelListeners ?? []) listener();
  }
}
