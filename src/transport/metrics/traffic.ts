// Plain counters that the servers bump. Nothing more happens until someone scrapes them.
import { Histogram } from "../../base/histogram.ts";
import type { MemberId } from "../../raft/types.ts";
import { Code } from "../../wire/errors.ts";

export interface MethodLabels {
  readonly grpc_type: "unary" | "server_stream" | "bidi_stream";
  readonly grpc_service: string;
  readonly grpc_method: string;
}

export class MethodTraffic {
  readonly labels: MethodLabels;
  /** By status code. */
  readonly handled = new Float64Array(Code.Unauthenticated + 1);
  readonly durations: Histogram | undefined;
  started = 0;
  messagesReceived = 0;
  messagesSent = 0;
  bytesReceived = 0;
  bytesSent = 0;

  constructor(labels: MethodLabels, timed: boolean) {
    this.labels = labels;
    this.durations = timed ? new Histogram() : undefined;
  }

  /** Returns what `onEnd` takes. */
  onStart(): number {
    this.started++;
    return this.durations === undefined ? 0 : performance.now();
  }

  onRequest(message: Buffer): void {
    this.messagesReceived++;
    this.bytesReceived += message.length;
  }

  onResponse(bytes: number): void {
    this.messagesSent++;
    this.bytesSent += bytes;
  }

  onEnd(code: Code, startedAt: number): void {
    this.handled[code] = (this.handled[code] ?? 0) + 1;
    this.durations?.observe(performance.now() - startedAt);
  }
}

export class PeerTraffic {
  readonly roundTrips = new Histogram(0.0001, 16);
  connected = false;
  disconnections = 0;
  bytesSent = 0;
  bytesReceived = 0;
  /** Frames that were dropped for want of a link. */
  sendFailures = 0;
}

/** One for each process, shared by its servers. */
export class Traffic {
  readonly methods = new Map<string, MethodTraffic>();
  readonly peers = new Map<MemberId, PeerTraffic>();
  readonly #timeCalls: boolean;

  /** `timeCalls` is etcd's `--metrics=extensive`. */
  constructor({ timeCalls = false } = {}) {
    this.#timeCalls = timeCalls;
  }

  method(labels: MethodLabels): MethodTraffic {
    const key = `${labels.grpc_service}/${labels.grpc_method}`;
    const method = this.methods.get(key) ?? new MethodTraffic(labels, this.#timeCalls);
    this.methods.set(key, method);
    return method;
  }

  peer(id: MemberId): PeerTraffic {
    let peer = this.peers.get(id);
    if (peer === undefined) this.peers.set(id, (peer = new PeerTraffic()));
    return peer;
  }
}
