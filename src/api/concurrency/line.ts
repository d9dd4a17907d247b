import type { Cancel } from "../../base/clock.ts";
import type { Work } from "../../base/work.ts";
import type { Member } from "../../member/member.ts";
import { find } from "../../mvcc/range.ts";
import { SLICE } from "../../mvcc/store.ts";
import type { Store } from "../../mvcc/store.ts";
import type { Version } from "../../mvcc/version.ts";
import { EtcdError, etcdError, isEtcdError } from "../../wire/errors.ts";
import { compareKeys } from "../../wire/keys.ts";
import type { Key, KeyRange } from "../../wire/keys.ts";
import { SortTarget } from "../../wire/messages.ts";
import { plainRange } from "../../wire/operations.ts";

export interface LineListener {
  /** The line is at a new revision, which `store` can read. At first, no keys are named. */
  onAdvance(store: Store, changed: readonly Key[] | undefined): void;
  /** The line can be followed no further, as after a compaction that it had not reached. */
  onEnd(error: EtcdError): void;
}

/** The keys under one name in order of creation, kept up with the store one revision at a time. */
export class Line {
  /** The revision that it shows, or 0 until it is loaded. */
  revision = 0;
  /** The oldest key. */
  head: Key | undefined;

  readonly #member: Member;
  readonly #range: KeyRange;
  readonly #listener: LineListener;
  readonly #createRevisions = new Map<Key, number>();
  // It rests on the head. A new iterator would first step over every entry deleted before that.
  #successors = this.#createRevisions.keys();
  #changes: Version[] = [];
  #unsubscribe: Cancel | undefined;
  #isClosed = false;

  /** It starts at `revision`, or else at the present. */
  constructor(member: Member, range: KeyRange, listener: LineListener, revision?: number) {
    this.#member = member;
    this.#range = range;
    this.#listener = listener;
    member.replica.environment.clock.soon(() => void this.#open(revision));
  }

  createRevisionOf(key: Key): number | undefined {
    return this.#createRevisions.get(key);
  }

  close(): void {
    this.#isClosed = true;
    this.#unsubscribe?.();
  }

  async #open(revision: number | undefined): Promise<void> {
    while (!this.#isClosed) {
      try {
        return await this.#member.read("serializable", ({ store }) =>
          this.#load(store, revision ?? store.revision),
        );
      } catch (error) {
        if (!(error instanceof EtcdError)) throw error;
        // A repair may outlast a read's patience.
        if (!isEtcdError(error, "timeout")) this.#end(error);
      }
    }
  }

  *#load(store: Store, revision: number): Work<void> {
    store.checkReadable(revision);
    const byAge = { ...plainRange(this.#range), sortTarget: SortTarget.CREATE };
    const { rows } = yield* find(store, byAge, revision);
    this.#createRevisions.clear();
    this.head = undefined;
    for (const [position, row] of rows.entries()) {
      this.#apply(store.rows.version(row));
      if ((position + 1) % SLICE === 0) yield;
    }
    if (this.#isClosed) return;
    this.revision = revision;
    this.#listener.onAdvance(store, undefined);
    if (this.#isClosed) return;
    this.#unsubscribe = this.#member.watchable.subscribe(this.#range, revision + 1, {
      onChange: (version, endsRevision) => {
        this.#changes.push(version);
        if (endsRevision) this.#advance(version.modRevision);
      },
      onCompacted: () => this.#end(etcdError("compacted")),
    });
  }

  // Only whole revisions count: one that deletes the first two keys gives the second no turn.
  #advance(revision: number): void {
    // Keys that were created together stand in key order, as they do when the line is loaded.
    const changes = this.#changes.sort((a, b) => compareKeys(a.key, b.key));
    this.#changes = [];
    for (const change of changes) this.#apply(change);
    this.revision = revision;
    this.#listener.onAdvance(
      this.#member.replica.applier.state!.store,
      changes.map(({ key }) => key),
    );
  }

  #apply({ key, createRevision, isDeletion }: Version): void {
    if (isDeletion) this.#createRevisions.delete(key);
    else this.#createRevisions.set(key, createRevision);
    if (this.head === undefined) this.#successors = this.#createRevisions.keys();
    if (this.head === undefined || (isDeletion && key === this.head)) {
      this.head = this.#successors.next().value;
    }
  }

  #end(error: EtcdError): void {
    if (this.#isClosed) return;
    this.close();
    this.#listener.onEnd(error);
  }
}
