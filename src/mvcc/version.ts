import type { Page } from "../backend/pages.ts";
import type { KeyFacts } from "../wire/key-value.ts";
import type { Key } from "../wire/keys.ts";

/** One change to one key: a put or a deletion. It is a copy of its row, made for one reader. */
export class Version implements KeyFacts {
  constructor(
    readonly row: number,
    readonly key: Key,
    readonly createRevision: number,
    readonly modRevision: number,
    readonly version: number,
    readonly lease: bigint,
    /** Its place among the changes of its revision, from 0. */
    readonly sub: number,
    /** The revision of the key's next change, or 0 if there was none yet. */
    readonly supersededAt: number,
    /** Holds its encoded `KeyValue`. A deletion's has only the key and the revision. */
    readonly page: Page,
    readonly length: number,
  ) {}

  get isDeletion(): boolean {
    return this.version === 0;
  }

  /** Whether a read at `revision` finds this version. */
  isLiveAt(revision: number): boolean {
    const isCurrent = this.supersededAt === 0 || this.supersededAt > revision;
    return !this.isDeletion && this.modRevision <= revision && isCurrent;
  }
}
