import { join } from "node:path";
import { crc32 } from "node:zlib";
import type { Folder } from "../base/folder.ts";
import type { Logger } from "../base/logger.ts";
import { OperatorError } from "../base/operator-error.ts";
import { packForNow, unpackCopies } from "../base/packing.ts";
import { asBytes, asCount, asId, asList, packCheckpoint, unpackCheckpoint } from "../raft/codec.ts";
import type { Ballot, Checkpoint, MemberId } from "../raft/types.ts";
import { damaged, HOW_TO_REPLACE, readWhole, UnreadableError } from "./damage.ts";

export interface Identity {
  readonly clusterId: bigint;
  readonly memberId: bigint;
  /** Opaque. Empty for a new cluster; otherwise it names the backup that this one came from. */
  readonly origin: string;
  /** Drawn when this log was made, so that peers can tell it from an earlier one of this member. */
  readonly incarnation: bigint;
}

export interface SegmentId {
  readonly number: number;
  readonly salt: Buffer;
}

/** All that the log knows apart from its records. */
export interface Manifest {
  /** Counts the saves, to tell which copy is the newer. */
  readonly generation: number;
  readonly identity: Identity;
  readonly ballot: Ballot;
  readonly acquaintances: ReadonlyMap<MemberId, bigint>;
  /** Where the log stood before the first record of the first segment, and that record's number. */
  readonly base: Checkpoint;
  readonly firstRecord: number;
  /** A segment is listed before its first record is written, so the loss of any one shows. */
  readonly segments: readonly SegmentId[];
}

export const MANIFEST_COPIES = ["manifest-a", "manifest-b"] as const;
const FORMAT_VERSION = 1;
const VERSION_AT = 4;
const FIELDS_AT = 8;

/**
 * Keeps the manifest in two copies. Nobody acts on a change until both copies hold it, so either
 * one alone remembers every vote that was cast.
 */
export class ManifestStore {
  private saving: Promise<void> = Promise.resolve();

  private constructor(
    private readonly folder: Folder,
    private durable: Manifest,
  ) {}

  static async create(folder: Folder, manifest: Manifest): Promise<ManifestStore> {
    await save(folder, manifest);
    return new ManifestStore(folder, manifest);
  }

  /** Undefined if there is no copy at all. A stale, missing or damaged copy is rewritten. */
  static async open(folder: Folder, logger: Logger): Promise<ManifestStore | undefined> {
    const names = await folder.list();
    if (!MANIFEST_COPIES.some((name) => names.includes(name))) return undefined;
    let unreadable: UnreadableError | undefined;
    const doWithout = (error: unknown): undefined => {
      if (!(error instanceof UnreadableError)) throw error;
      unreadable ??= error;
    };
    const [a, b] = await Promise.all(
      MANIFEST_COPIES.map(async (name) =>
        names.includes(name) ? load(folder, name).catch(doWithout) : undefined,
      ),
    );
    const newest = a && b && b.generation > a.generation ? b : (a ?? b);
    if (!newest) {
      throw unreadable ?? damaged(folder, MANIFEST_COPIES[0], "and its copy are both unreadable");
    }
    if (!a || !b) {
      const file = join(folder.path, MANIFEST_COPIES[a ? 1 : 0]);
      logger.warn({ file }, "repairing a copy of the Raft log's manifest from the other");
    }
    // A killed process may have left renamings that are visible but not yet durable.
    await (a?.generation === b?.generation ? folder.sync() : save(folder, newest));
    return new ManifestStore(folder, newest);
  }

  get current(): Manifest {
    return this.durable;
  }

  /** Updates take turns. After one fails, all later ones fail. */
  update(change: (current: Manifest) => Partial<Manifest>): Promise<void> {
    this.saving = this.saving.then(async () => {
      const { durable } = this;
      const next = { ...durable, ...change(durable), generation: durable.generation + 1 };
      await save(this.folder, next);
      this.durable = next;
    });
    return this.saving;
  }

  /** Never rejects: a failure belongs to whoever asked for the update. */
  async idle(): Promise<void> {
    await Promise.allSettled([this.saving]);
  }
}

async function save(folder: Folder, manifest: Manifest): Promise<void> {
  const bytes = encode(manifest);
  await Promise.all(
    MANIFEST_COPIES.map(async (name) => {
      const draft = await folder.create(`${name}.tmp`);
      await draft.write(0, [bytes]).finally(() => draft.close());
      await folder.rename(`${name}.tmp`, name);
    }),
  );
  await folder.sync();
}

async function load(folder: Folder, name: string): Promise<Manifest | undefined> {
  const bytes = await readWhole(folder, name);
  if (bytes.length <= FIELDS_AT) return undefined;
  if (bytes.readUInt32LE(0) !== crc32(bytes.subarray(VERSION_AT))) return undefined;
  const version = bytes.readUInt32LE(VERSION_AT);
  if (version > FORMAT_VERSION) {
    throw new OperatorError(
      `${join(folder.path, name)} has format version ${version}, and this release reads up to ` +
        `${FORMAT_VERSION}; run the newer quorate that wrote it, or ${HOW_TO_REPLACE}`,
    );
  }
  try {
    return decode(bytes);
  } catch (error) {
    throw damaged(folder, name, `cannot be decoded (${String(error)})`);
  }
}

function encode(manifest: Manifest): Buffer {
  const { identity, ballot } = manifest;
  const fields = packForNow([
    manifest.generation,
    [identity.clusterId, identity.memberId, Buffer.from(identity.origin), identity.incarnation],
    [ballot.term, ballot.votedFor ?? null],
    [...manifest.acquaintances],
    packCheckpoint(manifest.base),
    manifest.firstRecord,
    manifest.segments.map(({ number, salt }) => [number, salt]),
  ]);
  const bytes = Buffer.concat([Buffer.alloc(FIELDS_AT), fields]);
  bytes.writeUInt32LE(FORMAT_VERSION, VERSION_AT);
  bytes.writeUInt32LE(crc32(bytes.subarray(VERSION_AT)));
  return bytes;
}

function decode(bytes: Buffer): Manifest {
  const fields = asList(unpackCopies(bytes.subarray(FIELDS_AT)));
  const [generation, identity, ballot, acquaintances, base, firstRecord, segments] = fields;
  const [clusterId, memberId, origin, incarnation] = asList(identity);
  const [term, votedFor] = asList(ballot);
  return {
    generation: asCount(generation),
    identity: {
      clusterId: asId(clusterId),
      memberId: asId(memberId),
      origin: asBytes(origin).toString(),
      incarnation: asId(incarnation),
    },
    ballot: { term: asCount(term), votedFor: votedFor === null ? undefined : asId(votedFor) },
    acquaintances: new Map(
      asList(acquaintances)
        .map(asList)
        .map(([peer, known]) => [asId(peer), asId(known)]),
    ),
    base: unpackCheckpoint(base),
    firstRecord: asCount(firstRecord),
    segments: asList(segments)
      .map(asList)
      .map(([number, salt]) => ({ number: asCount(number), salt: asBytes(salt) })),
  };
}
