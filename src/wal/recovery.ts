/**
 * Reads the log back. Records are numbered, and one is written only after the one before it is
 * durable. So when record N cannot be read, there are two cases:
 *
 * - No header with a higher number exists. The write of N may have been torn by a crash, in which
 *   case nobody was told that it succeeded. Whatever is left of it is cut off.
 * - Such a header exists. Then N was durable, and may hold committed entries. The member stops.
 */
import { join } from "node:path";
import type { Folder } from "../base/folder.ts";
import type { Logger } from "../base/logger.ts";
import type { Entry, StoredLog } from "../raft/types.ts";
import { damaged, readWhole } from "./damage.ts";
import { type Manifest, MANIFEST_COPIES } from "./manifest.ts";
import { Outline } from "./outline.ts";
import { bodyAt, type Change, decodeChange, FRAME_BYTES, numberAt, SALT_BYTES } from "./record.ts";
import { isSegmentName, type Segment, segmentName } from "./segments.ts";

export interface Recovered {
  readonly stored: StoredLog;
  readonly outline: Outline;
  readonly segments: Segment[];
  /** Where the next record goes. */
  readonly active: Segment;
  readonly offset: number;
}

interface Span {
  readonly segment: Segment;
  readonly offset: number;
  readonly bytes: Buffer;
}

export async function recover(
  folder: Folder,
  logger: Logger,
  manifest: Manifest,
): Promise<Recovered> {
  const names = await folder.list();
  const replay = new Replay(folder, manifest);
  for (const { number, salt } of manifest.segments) {
    const name = segmentName(number);
    if (!names.includes(name)) throw damaged(folder, name, "is missing");
    const bytes = await readWhole(folder, name);
    if (bytes.length === 0) throw damaged(folder, name, "is empty");
    replay.read({ number, salt, sizeBytes: bytes.length }, bytes);
  }

  const { lastRecord, torn, segments, outline } = replay;
  // After a killed process or a failed sync, the last record may be only in the system's cache.
  if (lastRecord) await overwrite(folder, lastRecord);
  for (const { segment, offset, bytes } of torn) {
    const file = join(folder.path, segmentName(segment.number));
    logger.warn({ file, offset }, "cutting an incomplete write off the end of the Raft log");
    await overwrite(folder, { segment, offset, bytes: Buffer.alloc(bytes.length) });
  }
  const listed = new Set(segments.map(({ number }) => segmentName(number)));
  for (const name of names) if (isSegmentName(name) && !listed.has(name)) await folder.remove(name);

  const active = lastRecord?.segment ?? segments[0]!;
  const offset = lastRecord ? lastRecord.offset + lastRecord.bytes.length : 0;
  return { stored: replay.stored(), outline, segments, active, offset };
}

/** With no manifest, all that may be there is the blank segment of an interrupted creation. */
export async function expectNoRecords(folder: Folder): Promise<void> {
  for (const name of (await folder.list()).filter(isSegmentName)) {
    if (name !== segmentName(1) || (await readWhole(folder, name)).some((byte) => byte !== 0)) {
      throw damaged(folder, MANIFEST_COPIES[0], "and its copy are both missing");
    }
  }
}

class Replay {
  readonly outline: Outline;
  readonly segments: Segment[] = [];
  readonly torn: Span[] = [];
  lastRecord: Span | undefined;
  private base: StoredLog["base"];
  private entries: Entry[] = [];
  private commitIndex = 0;

  constructor(
    private readonly folder: Folder,
    private readonly manifest: Manifest,
  ) {
    this.base = manifest.base;
    this.outline = new Outline(manifest.base, manifest.firstRecord);
  }

  read(segment: Segment, bytes: Buffer): void {
    let offset = 0;
    while (numberAt(bytes, segment.salt, offset) === this.outline.nextRecord) {
      const body = bodyAt(bytes, segment.salt, offset);
      if (!body) break;
      if (offset === 0 && this.segments.length > 0) this.outline.enter(segment.number);
      try {
        this.apply(decodeChange(body));
      } catch (error) {
        throw this.damage(segment, `has a senseless record at byte ${offset} (${String(error)})`);
      }
      const end = offset + FRAME_BYTES + body.length;
      this.lastRecord = { segment, offset, bytes: bytes.subarray(offset, end) };
      offset = end;
    }
    this.inspectRest(segment, bytes, offset);
    this.segments.push(segment);
  }

  stored(): StoredLog {
    const { base, entries } = this;
    const commitIndex = Math.max(this.commitIndex, base.index);
    return { ballot: this.manifest.ballot, base, entries, commitIndex };
  }

  private apply(change: Change): void {
    this.outline.add(change);
    if (change.restartAt) {
      this.base = change.restartAt;
      this.entries = [];
    }
    const first = change.entries[0];
    if (first) this.entries.length = first.index - this.base.index - 1;
    for (const entry of change.entries) this.entries.push(entry);
    this.commitIndex = Math.min(change.commitIndex, this.base.index + this.entries.length);
  }

  /** Looks for traces of records past the last one that could be read. */
  private inspectRest(segment: Segment, bytes: Buffer, offset: number): void {
    const { salt } = segment;
    const wanted = this.outline.nextRecord;
    let end = offset;
    for (let at = bytes.indexOf(salt, end); at >= 0; at = bytes.indexOf(salt, end)) {
      if ((numberAt(bytes, salt, at) ?? 0) > wanted) {
        const culprit = at === 0 ? (this.segments.at(-1) ?? segment) : segment;
        throw this.damage(culprit, `has lost record ${wanted}, and later ones exist`);
      }
      end = at + SALT_BYTES;
    }
    if (end > offset) this.torn.push({ segment, offset, bytes: bytes.subarray(offset, end) });
  }

  private damage(segment: Segment, problem: string): Error {
    return damaged(this.folder, segmentName(segment.number), problem);
  }
}

async function overwrite(folder: Folder, { segment, offset, bytes }: Span): Promise<void> {
  const file = await folder.open(segmentName(segment.number));
  await file.write(offset, [bytes]).finally(() => file.close());
}
