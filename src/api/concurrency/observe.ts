import type { Member } from "../../member/member.ts";
import type { Store } from "../../mvcc/store.ts";
import { EtcdError } from "../../wire/errors.ts";
import { keysUnder, rangeFields } from "../../wire/keys.ts";
import type { KeyRange } from "../../wire/keys.ts";
import { nestedSize } from "../../wire/protobuf.ts";
import { codecs } from "../../wire/schema.ts";
import type { Call, Conversation, Responses, StreamHandler } from "../service.ts";
import { Line } from "./line.ts";
import type { LineListener } from "./line.ts";
import type { LocalClient } from "./local-client.ts";

export function observeHandler(member: Member, ask: LocalClient): StreamHandler {
  return { kind: "stream", open: (responses, call) => new Observer(member, ask, responses, call) };
}

/**
 * Streams each leader, and each value that it proclaims. Like a watcher, one whose client stops
 * reading holds only a revision, and later reads history from there.
 */
class Observer implements Conversation, LineListener {
  readonly #member: Member;
  readonly #ask: LocalClient;
  readonly #responses: Responses;
  readonly #call: Call;
  #range: KeyRange | undefined;
  #line: Line | undefined;
  #pausedAt: number | undefined;
  #lastSent: { readonly key: string; readonly modRevision: number } | undefined;
  #isClosed = false;

  constructor(member: Member, ask: LocalClient, responses: Responses, call: Call) {
    this.#member = member;
    this.#ask = ask;
    this.#responses = responses;
    this.#call = call;
  }

  onRequest(request: Buffer): void {
    if (this.#range !== undefined) return;
    this.#range = keysUnder(codecs.LeaderRequest.decode(request).name);
    // The read checks the caller's permission, and finds the present.
    this.#ask("Range", { ...rangeFields(this.#range), countOnly: true }, this.#call).then(
      ({ header }) => this.#follow(Number(header!.revision)),
      (error: unknown) => {
        if (!(error instanceof EtcdError)) throw error;
        this.onEnd(error);
      },
    );
  }

  onRequestsEnd(): void {}

  onDrain(): void {
    if (this.#pausedAt !== undefined) this.#follow(this.#pausedAt);
  }

  onClose(): void {
    this.#isClosed = true;
    this.#line?.close();
  }

  onAdvance(store: Store): void {
    const line = this.#line!;
    const leader = line.head === undefined ? undefined : store.index.at(line.head, line.revision);
    if (leader === undefined) return;
    const { key, modRevision } = leader;
    if (key === this.#lastSent?.key && modRevision === this.#lastSent.modRevision) return;
    const kv = store.encoded(leader);
    const response = this.#member.headers.begin(line.revision, nestedSize(kv.length)).bytes(2, kv);
    this.#lastSent = { key, modRevision };
    if (this.#responses.send(response.buffer)) return;
    this.#pausedAt = line.revision;
    this.#line = undefined;
    line.close();
  }

  onEnd(error: EtcdError): void {
    this.#responses.end(error);
  }

  #follow(revision: number): void {
    this.#pausedAt = undefined;
    if (!this.#isClosed) this.#line = new Line(this.#member, this.#range!, this, revision);
  }
}
