import { randomBytes } from "node:crypto";
import type { Folder } from "../base/folder.ts";
import type { SegmentId } from "./manifest.ts";
import { SALT_BYTES } from "./record.ts";

export interface Segment extends SegmentId {
  /** The size of its file. */
  sizeBytes: number;
}

export interface SegmentOptions {
  /** Small, so that a new member starts at once. Each new segment doubles, up to the full size. */
  readonly firstSegmentBytes?: number;
  readonly fullSegmentBytes?: number;
  /** The source of salts, which a simulation must be able to replay. */
  readonly randomBytes?: (length: number) => Buffer;
}

const DEFAULTS = { firstSegmentBytes: 256 << 10, fullSegmentBytes: 16 << 20, randomBytes };
/** Zeroes go in small writes, so that a record never queues behind much at the disk. */
const ZEROES = Buffer.alloc(256 << 10);

export function segmentName(number: number): string {
  return `${String(number).padStart(12, "0")}.log`;
}

export function isSegmentName(name: string): boolean {
  return /^\d{12}\.log$/.test(name);
}

/**
 * Supplies files whose blocks are already on disk. Overwriting those changes none of the file
 * system's own records, so it syncs faster than appending does.
 */
export class SegmentSupply {
  private readonly options: Required<SegmentOptions>;
  private readonly retired: Segment[] = [];

  constructor(
    private readonly folder: Folder,
    options: SegmentOptions,
  ) {
    this.options = { ...DEFAULTS, ...options };
  }

  /** Makes the segment that follows `previous`, from a retired file if there is one. */
  async next(previous: Segment | undefined): Promise<Segment> {
    const { firstSegmentBytes, fullSegmentBytes, randomBytes } = this.options;
    const number = (previous?.number ?? 0) + 1;
    const grownBytes = previous ? previous.sizeBytes * 2 : firstSegmentBytes;
    const recycled = this.retired.pop();
    const sizeBytes = recycled?.sizeBytes ?? Math.min(grownBytes, fullSegmentBytes);
    if (recycled) await this.folder.rename(segmentName(recycled.number), segmentName(number));
    else await this.createZeroed(segmentName(number), sizeBytes);
    await this.folder.sync();
    return { number, salt: randomBytes(SALT_BYTES), sizeBytes };
  }

  /** Takes back segments that the manifest no longer lists, and keeps at most `keep` in all. */
  async retire(segments: readonly Segment[], keep: number): Promise<void> {
    const isFull = (segment: Segment): boolean =>
      segment.sizeBytes >= this.options.fullSegmentBytes;
    this.retired.push(...segments.filter(isFull));
    const unwanted = [...segments.filter((each) => !isFull(each)), ...this.retired.splice(keep)];
    for (const { number } of unwanted) await this.folder.remove(segmentName(number));
  }

  private async createZeroed(name: string, sizeBytes: number): Promise<void> {
    const file = await this.folder.create(name);
    try {
      for (let offset = 0; offset < sizeBytes; offset += ZEROES.length) {
        await file.write(offset, [ZEROES.subarray(0, sizeBytes - offset)]);
      }
    } finally {
      await file.close();
    }
  }
}
