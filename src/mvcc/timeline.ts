import type { Backend } from "../backend/backend.ts";
import type { Page } from "../backend/pages.ts";
import { invariant } from "../base/invariant.ts";
import { partitionPoint } from "../base/search.ts";
import { keyValueSize, readKeyValue, writeKeyValue } from "../wire/key-value.ts";
import type { KeyFacts } from "../wire/key-value.ts";
import { FieldReader, FieldWriter, VARINT, countSize, nestedSize, tag } from "../wire/protobuf.ts";
import { Version } from "./version.ts";

// A page is a protobuf message. Each version is its sub-revision, unless 0, then its `KeyValue`.
const SUB = 1;
const KEY_VALUE = 2;

const storedSize = (sub: number, length: number): number => countSize(sub) + nestedSize(length);

/** Adds a version to the pages alone, which is all that a restore needs. */
export function writeVersion(
  backend: Backend,
  facts: KeyFacts,
  value: Buffer,
  sub: number,
): Version {
  const { pages } = backend;
  const length = keyValueSize(facts, value.length);
  const writer = pages.append(storedSize(sub, length));
  const offset = writer.count(SUB, sub).nested(KEY_VALUE, length).position;
  writeKeyValue(writer, facts, value);
  invariant(writer.position === pages.open?.size, "a version fills the room that it asked for");
  backend.addToDigest(writer.buffer.subarray(offset, writer.position));
  return new Version(facts, sub, pages.open, offset, length);
}

/** The versions in one page. */
interface Run {
  readonly page: Page;
  /** The number of versions that were added before this run's first. */
  readonly ordinal: number;
  /** The revision of the last version that it was given. */
  lastRevision: number;
  versions: Version[];
}

/** Versions in the order that they were made: what watches, hashes and the disk need. */
export class Timeline {
  /** The number of versions that are held. */
  length = 0;
  /** The size of their keys together. */
  keyBytes = 0;
  /** The version that was added last. */
  latest: Version | undefined;

  readonly #backend: Backend;
  #runs: Run[] = [];
  #added = 0;

  constructor(backend: Backend) {
    this.#backend = backend;
  }

  append(facts: KeyFacts, value: Buffer, sub: number): Version {
    return this.#add(writeVersion(this.#backend, facts, value, sub));
  }

  /** Takes in the versions of a page that was found on disk. */
  adopt(page: Page, content: Buffer, onVersion: (version: Version) => void): void {
    const reader = new FieldReader(content);
    for (let sub = 0; reader.before(content.length);) {
      if (reader.uint32() === tag(SUB, VARINT)) {
        sub = reader.uint32();
        continue;
      }
      const end = reader.limit();
      const offset = reader.pos;
      onVersion(this.#add(new Version(readKeyValue(reader, end), sub, page, offset, end - offset)));
      sub = 0;
    }
  }

  /**
   * Every version from `revision` on, those that are added meanwhile too. It may be resumed in a
   * later turn, and then skips nothing that a pin has kept.
   */
  *from(revision: number): Generator<Version, void, void> {
    for (
      let run = this.#runAt(revision);
      run !== undefined;
      run = this.#runAfter(run.page.number)
    ) {
      for (const version of run.versions) if (version.modRevision >= revision) yield version;
    }
  }

  /** About how many versions `from` would give. */
  estimateFrom(revision: number): number {
    return this.#added - (this.#runAt(revision)?.ordinal ?? this.#added);
  }

  /**
   * Rewrites the pages that hold garbage as of `revision`, and yields the garbage of each page. It
   * goes oldest first, so that a crash cannot lose a deletion but keep the put before it.
   */
  *sweep(revision: number): Generator<readonly Version[], void, void> {
    for (let run = this.#runs[0]; run !== undefined; run = this.#runAfter(run.page.number)) {
      if ((run.versions[0]?.modRevision ?? 0) >= revision) break;
      const garbage = run.versions.filter((version) => version.garbageAt <= revision);
      if (garbage.length > 0) this.#keepOnly(run, (version) => version.garbageAt > revision);
      for (const { key } of garbage) this.keyBytes -= key.length;
      yield garbage;
    }
    this.#runs = this.#runs.filter((run) => run.versions.length > 0);
  }

  #keepOnly(run: Run, isKept: (version: Version) => boolean): void {
    const { pages } = this.#backend;
    const kept = run.versions.filter(isKept);
    const size = kept.reduce((sum, { sub, length }) => sum + storedSize(sub, length), 0);
    const writer = new FieldWriter(Buffer.allocUnsafeSlow(size));
    for (const version of kept) {
      const { sub, offset, length } = version;
      const bytes = pages.bytesOf(run.page).subarray(offset, offset + length);
      version.offset = writer.count(SUB, sub).bytes(KEY_VALUE, bytes).position - length;
    }
    pages.replace(run.page, writer.buffer);
    this.length -= run.versions.length - kept.length;
    run.versions = kept;
  }

  #add(version: Version): Version {
    const run = this.#runs.at(-1);
    const { page, modRevision } = version;
    if (run?.page === page) {
      run.versions.push(version);
      run.lastRevision = modRevision;
    } else {
      this.#runs.push({
        page,
        ordinal: this.#added,
        lastRevision: modRevision,
        versions: [version],
      });
    }
    this.#added++;
    this.length++;
    this.keyBytes += version.key.length;
    return (this.latest = version);
  }

  #runAt(revision: number): Run | undefined {
    return this.#runs[partitionPoint(this.#runs, (run) => run.lastRevision < revision)];
  }

  #runAfter(pageNumber: number): Run | undefined {
    return this.#runs[partitionPoint(this.#runs, (run) => run.page.number <= pageNumber)];
  }
}
