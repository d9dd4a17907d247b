import type { Page } from "../backend/pages.ts";
import type { KeyFacts } from "../wire/key-value.ts";
import type { Key } from "../wire/keys.ts";

/** One change to one key: a put or a deletion. All but its value is held in memory. */
export class Version implements KeyFacts {
  readonly key: Key;
  readonly createRevision: number;
  readonly modRevision: number;
  readonly version: number;
  readonly lease: bigint;
  /** Its place among the changes of its revision, from 0. */
  readonly sub: number;
  /** The revision of the key's next change, or 0 while there is none. */
  supersededAt = 0;

  /** Where its encoded `KeyValue` is. A deletion's has only the key and the revision. */
  readonly page: Page;
  offset: number;
  readonly length: number;

  constructor(facts: KeyFacts, sub: number, page: Page, offset: number, length: number) {
    this.key = facts.key;
    this.createRevision = facts.createRevision;
    this.modRevision = facts.modRevision;
    this.version = facts.version;
    this.lease = facts.lease;
    this.sub = sub;
    this.page = page;
    this.offset = offset;
    this.length = length;
  }

  get isDeletion(): boolean {
    return this.version === 0;
  }

  /** Whether a read at `revision` finds this version. */
  isLiveAt(revision: number): boolean {
    const isCurrent = this.supersededAt === 0 || this.supersededAt > revision;
    return !this.isDeletion && this.modRevision <= revision && isCurrent;
  }

  /**
   * The first compaction that may drop it. Reads need a put until it is superseded, and a watch
   * that starts at the compaction revision needs every change made there.
   */
  get garbageAt(): number {
    if (this.isDeletion) return this.modRevision + 1;
    return this.supersededAt === 0 ? Infinity : Math.max(this.supersededAt, this.modRevision + 1);
  }
}
