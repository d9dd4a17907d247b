/**
 * The Raft log on disk. It is written all the time, and read only at start.
 *
 *     manifest-a, manifest-b   IDs, term, vote and the list of segments, twice
 *     000000000007.log         records 912 to 1407
 *     000000000008.log         records 1408 to 1533, then room: the active segment
 *     000000000009.log         a spare, made ready in the background
 *
 * Each write is one record, put into the active segment by one system call. Records are never
 * changed: a later one may replace the entries of an earlier one, and reading them in order gives
 * the log. Space comes back a segment at a time, and old files are used again.
 *
 * Read on in record.ts, manifest.ts and recovery.ts.
 */
import { sizeOfAll } from "../base/bytes.ts";
import { type DurableFile, type Folder } from "../base/folder.ts";
import { invariant } from "../base/invariant.ts";
import type { Logger } from "../base/logger.ts";
import type { Checkpoint, LogWrite, MemberId, StoredLog } from "../raft/types.ts";
import { type Identity, MANIFEST_COPIES, ManifestStore } from "./manifest.ts";
import type { Boundary, Outline } from "./outline.ts";
import { type Change, encodeChange, frame, FRAME_BYTES } from "./record.ts";
import { expectNoRecords, recover, type Recovered } from "./recovery.ts";
import { type Segment, segmentName, type SegmentOptions, SegmentSupply } from "./segments.ts";

export type { Identity };
export type WalOptions = SegmentOptions;

export interface OpenedWal {
  readonly wal: Wal;
  readonly stored: StoredLog;
}

export class Wal {
  readonly identity: Identity;
  private readonly outline: Outline;
  /** Consecutive, and all listed in the manifest. */
  private readonly segments: Segment[];
  private active: Segment;
  private offset: number;
  private writing: Promise<void> | undefined;
  /** Background work, one task at a time. */
  private upkeep: Promise<void> = Promise.resolve();
  private preparingSpare = false;
  private failure: { readonly error: unknown } | undefined;
  private closing: Promise<void> | undefined;

  private constructor(
    private readonly folder: Folder,
    private readonly logger: Logger,
    private readonly manifest: ManifestStore,
    private readonly supply: SegmentSupply,
    private file: DurableFile,
    recovered: Recovered,
  ) {
    this.identity = manifest.current.identity;
    this.outline = recovered.outline;
    this.segments = recovered.segments;
    this.active = recovered.active;
    this.offset = recovered.offset;
  }

  /**
   * Undefined if no log was ever completely created here. Opening writes to the folder, so the
   * caller must already hold the data folder's lock.
   */
  static async open(
    folder: Folder,
    logger: Logger,
    options: WalOptions = {},
  ): Promise<OpenedWal | undefined> {
    const manifest = await ManifestStore.open(folder, logger);
    if (manifest) return Wal.start(folder, logger, manifest, new SegmentSupply(folder, options));
    await expectNoRecords(folder);
    return undefined;
  }

  /** Atomic: the log exists from the moment that its manifest does. */
  static async create(
    folder: Folder,
    logger: Logger,
    identity: Identity,
    base: Checkpoint,
    options: WalOptions = {},
  ): Promise<OpenedWal> {
    const names = await folder.list();
    invariant(!MANIFEST_COPIES.some((name) => names.includes(name)), "a log is created only once");
    const supply = new SegmentSupply(folder, options);
    const manifest = await ManifestStore.create(folder, {
      generation: 1,
      identity,
      ballot: { term: base.term, votedFor: undefined },
      acquaintances: new Map(),
      base,
      firstRecord: 1,
      segments: [await supply.next(undefined)],
    });
    return Wal.start(folder, logger, manifest, supply);
  }

  private static async start(
    folder: Folder,
    logger: Logger,
    manifest: ManifestStore,
    supply: SegmentSupply,
  ): Promise<OpenedWal> {
    const recovered = await recover(folder, logger, manifest.current);
    const file = await folder.open(segmentName(recovered.active.number));
    const wal = new Wal(folder, logger, manifest, supply, file, recovered);
    return { wal, stored: recovered.stored };
  }

  /** Durable when it resolves. One at a time. After a rejection the process must stop. */
  async write(write: LogWrite): Promise<void> {
    invariant(!this.writing && !this.closing, "the log is open, and takes one write at a time");
    if (this.failure) throw this.failure.error;
    try {
      await (this.writing = this.persist(write));
    } catch (error) {
      this.failure ??= { error };
      throw error;
    } finally {
      this.writing = undefined;
    }
  }

  /** Entries up to `base` are no longer needed. Whole segments go, in the background. */
  trim(base: Checkpoint): void {
    const boundary = this.outline.cut(base.index);
    if (boundary) this.inBackground(() => this.dropBefore(boundary));
  }

  /** The peers that are known to have started, each with its first incarnation. */
  get acquaintances(): ReadonlyMap<MemberId, bigint> {
    return this.manifest.current.acquaintances;
  }

  async remember(peer: MemberId, incarnation: bigint): Promise<void> {
    if (this.acquaintances.has(peer)) return;
    invariant(!this.closing, "the log is open");
    await this.manifest.update(({ acquaintances }) => ({
      acquaintances: new Map([[peer, incarnation], ...acquaintances]),
    }));
  }

  /** Waits for whatever is under way. */
  close(): Promise<void> {
    this.closing ??= Promise.allSettled([this.writing, this.upkeep, this.manifest.idle()]).then(
      () => this.file.close(),
    );
    return this.closing;
  }

  private async persist(write: LogWrite): Promise<void> {
    const { ballot } = write;
    // The term goes first, or a crash could leave entries from a term that the member never saw.
    if (ballot) await this.manifest.update(() => ({ ballot }));
    if (write.restartAt || write.entries.length > 0) await this.append(write);
  }

  private async append(change: Change): Promise<void> {
    const body = encodeChange(change);
    const sizeBytes = FRAME_BYTES + sizeOfAll(body);
    // With no spare ready, the active file just grows: a write never waits for background work.
    const fits = this.offset + sizeBytes <= this.active.sizeBytes;
    if (!fits && this.offset > 0 && this.spare) await this.moveTo(this.spare);

    const { active, offset } = this;
    const record = frame(body, active.salt, this.outline.nextRecord, offset);
    this.outline.add(change);
    await this.file.write(offset, record);
    this.offset += sizeBytes;
    active.sizeBytes = Math.max(active.sizeBytes, this.offset);

    if (this.offset * 2 >= active.sizeBytes && !this.spare && !this.preparingSpare) {
      this.preparingSpare = true;
      this.inBackground(() => this.prepareSpare());
    }
  }

  private get spare(): Segment | undefined {
    return this.segments[this.active.number + 1 - this.segments[0]!.number];
  }

  private async moveTo(segment: Segment): Promise<void> {
    const full = this.file;
    this.file = await this.folder.open(segmentName(segment.number));
    await full.close();
    this.active = segment;
    this.offset = 0;
    this.outline.enter(segment.number);
  }

  private async prepareSpare(): Promise<void> {
    const spare = await this.supply.next(this.active);
    await this.manifest.update(({ segments }) => ({ segments: [...segments, spare] }));
    this.segments.push(spare);
    this.preparingSpare = false;
  }

  private async dropBefore({ segment, base, firstRecord }: Boundary): Promise<void> {
    await this.manifest.update(({ segments }) => ({
      base,
      firstRecord,
      segments: segments.filter(({ number }) => number >= segment),
    }));
    // The log is likely to grow as long again, so that many files are worth keeping.
    const keep = this.segments.length;
    await this.supply.retire(this.segments.splice(0, segment - this.segments[0]!.number), keep);
  }

  /** A failure surfaces in the next write. */
  private inBackground(task: () => Promise<void>): void {
    if (this.closing) return;
    this.upkeep = this.upkeep
      .then(() => (this.failure ? undefined : task()))
      .catch((error: unknown) => {
        this.failure ??= { error };
        this.logger.error({ err: error, folder: this.folder.path }, "cannot write the Raft log");
      });
  }
}
