// One Watch call to one member. It pairs replies with requests and joins fragments, and is over at
// the first failure: watches.ts carries its watches on to the next call.
import { Code, EtcdError, malformed } from "../wire/errors.ts";
import type { WatchCreateRequest, WatchRequest } from "../wire/messages.ts";
import { NO_BYTES } from "../wire/protobuf.ts";
import { codecs, methods } from "../wire/schema.ts";
import type { Draft } from "../wire/schema.ts";
import { CompactedError, WatchCanceledError } from "./errors.ts";
import type { Link } from "./link.ts";
import type { Stream } from "./stream.ts";
import type { Header } from "./values.ts";
import { decodeWatchResponse } from "./watch-response.ts";
import type { WatchResponse, WireEvent } from "./watch-response.ts";

/**
 * A periodic notice and an answer to a request both follow every event up to their revision.
 * An old etcd gives only a guess: its answer may overtake events.
 */
export type ProgressKind = "periodic" | "answer" | "guess";

export interface CallListener<Owner> {
  onCreated(owner: Owner, header: Header): void;
  /** Whole revisions. */
  onEvents(owner: Owner, events: readonly WireEvent[], header: Header): void;
  onProgress(owner: Owner, kind: ProgressKind, header: Header): void;
  onCanceled(owner: Owner, error: EtcdError, header: Header): void;
  onBroken(error: EtcdError): void;
}

/** One watcher on the member. */
interface Slot<Owner> {
  readonly owner: Owner;
  /** How many creates were sent before its own. */
  readonly serial: number;
  id: number | undefined;
  fragments: WireEvent[][];
}

const ALL_WATCHERS = -1;

export class WatchCall<Owner> {
  readonly link: Link;
  readonly token: string | undefined;

  readonly #listener: CallListener<Owner>;
  readonly #stream: Stream;
  readonly #slots = new Map<Owner, Slot<Owner>>();
  readonly #byId = new Map<number, Slot<Owner>>();
  /** By serial. Creates are answered in order. */
  readonly #unanswered = new Map<number, Slot<Owner>>();
  #createsSent = 0;
  #createsAnswered = 0;
  /** An answer about progress speaks only for the creates that went before the question. */
  #createsBeforeQuestion = 0;
  #hasQuestion = false;
  #versionCheck: Promise<void> | undefined;
  #answerKind: ProgressKind = "guess";
  #isClosed = false;

  constructor(link: Link, token: string | undefined, listener: CallListener<Owner>) {
    this.link = link;
    this.token = token;
    this.#listener = listener;
    this.#stream = link.open(
      methods.Watch.path,
      { token, needsLeader: true },
      {
        onMessage: (message) => this.#onMessage(message),
        onEnd: (error = new EtcdError(Code.Unavailable, "the member ended the stream")) => {
          if (!this.#isClosed) listener.onBroken(error);
        },
      },
    );
  }

  create(owner: Owner, createRequest: Draft<WatchCreateRequest>): void {
    const slot = { owner, serial: this.#createsSent++, id: undefined, fragments: [] };
    this.#slots.set(owner, slot);
    this.#unanswered.set(slot.serial, slot);
    this.#send({ createRequest });
  }

  cancel(owner: Owner): void {
    const id = this.#slots.get(owner)?.id;
    this.#slots.delete(owner);
    if (id !== undefined && this.#byId.delete(id)) this.#send({ cancelRequest: { watchId: id } });
  }

  /** The member may drop the question, as etcd does while any watcher is catching up. */
  askForProgress(): void {
    void (this.#versionCheck ??= this.#checkVersion()).then(() => {
      if (!this.#hasQuestion) this.#createsBeforeQuestion = this.#createsSent;
      this.#hasQuestion = true;
      this.#send({ progressRequest: {} });
    });
  }

  close(): void {
    this.#isClosed = true;
    this.#slots.clear();
    this.#byId.clear();
    this.#stream.cancel();
  }

  #send(request: Draft<WatchRequest>): void {
    this.#stream.write(codecs.WatchRequest.encode(request));
  }

  async #checkVersion(): Promise<void> {
    try {
      const headers = { token: this.token, needsLeader: false };
      const status = await this.link.call(methods.Status.path, headers, NO_BYTES);
      if (ordersProgress(codecs.StatusResponse.decode(status).version)) this.#answerKind = "answer";
    } catch (error) {
      if (!(error instanceof EtcdError)) throw error;
      // Answers count as guesses until a later check works.
      this.#versionCheck = undefined;
    }
  }

  #onMessage(message: Buffer): void {
    let response: WatchResponse;
    try {
      response = decodeWatchResponse(message);
    } catch (error) {
      return this.#stream.cancel(malformed(error));
    }
    if (response.created) this.#onCreated(response);
    else if (response.watchId === ALL_WATCHERS) this.#onAnswer(response.header);
    else this.#onNews(response);
  }

  #onCreated(response: WatchResponse): void {
    const { watchId, header } = response;
    const slot = this.#unanswered.get(this.#createsAnswered);
    this.#unanswered.delete(this.#createsAnswered++);
    if (slot === undefined || this.#slots.get(slot.owner) !== slot) {
      if (!response.canceled) this.#send({ cancelRequest: { watchId } });
    } else if (response.canceled) {
      this.#onCanceled(slot, response);
    } else {
      this.#byId.set((slot.id = watchId), slot);
      this.#listener.onCreated(slot.owner, header);
    }
  }

  #onAnswer(header: Header): void {
    this.#hasQuestion = false;
    for (const { owner, serial } of this.#byId.values()) {
      if (serial >= this.#createsBeforeQuestion) continue;
      this.#listener.onProgress(owner, this.#answerKind, header);
    }
  }

  #onNews(response: WatchResponse): void {
    const { events, header } = response;
    const slot = this.#byId.get(response.watchId);
    if (slot === undefined) return;
    if (response.canceled || response.compactRevision > 0) {
      this.#byId.delete(response.watchId);
      this.#onCanceled(slot, response);
    } else if (response.fragment) {
      slot.fragments.push(events);
    } else if (slot.fragments.length > 0) {
      this.#listener.onEvents(slot.owner, [...slot.fragments.splice(0), events].flat(), header);
    } else if (events.length > 0) {
      this.#listener.onEvents(slot.owner, events, header);
    } else {
      this.#listener.onProgress(slot.owner, "periodic", header);
    }
  }

  #onCanceled({ owner }: Slot<Owner>, response: WatchResponse): void {
    const { compactRevision, cancelReason, created, header } = response;
    this.#slots.delete(owner);
    const error =
      compactRevision > 0
        ? new CompactedError(compactRevision)
        : new WatchCanceledError(cancelReason, created);
    this.#listener.onCanceled(owner, error, header);
  }
}

/** The releases from which Kubernetes, too, relies on requested progress. */
export function ordersProgress(version: string): boolean {
  const [major = 0, minor = 0, patch = 0] = version.split(".").map((part) => parseInt(part));
  if (major !== 3) return major > 3;
  return minor > 5 || (minor === 5 && patch >= 13) || (minor === 4 && patch >= 31);
}
