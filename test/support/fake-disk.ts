import type { Clock } from "../../src/base/clock.ts";
import type { DurableFile, Folder, ReadableFile } from "../../src/base/folder.ts";

export interface FakeDiskOptions {
  /** In [0, 1), and seeded. It picks latencies, and what a power loss spares. */
  readonly random: () => number;
  readonly clock: Clock;
  /** The unit that is written whole or not at all. */
  readonly sectorBytes?: number;
}

/** A file's content: as a process reads it, and as it would be after a power loss. */
class Inode {
  cached: Buffer = Buffer.alloc(0);
  durable: Buffer = Buffer.alloc(0);
  readonly unsynced = new Set<{ start: number; end: number }>();

  flush(start: number, end: number): void {
    this.durable = grown(this.durable, end);
    this.cached.copy(this.durable, start, start, end);
  }
}

type Directory = Map<string, Inode>;
type DirectoryChange = (directory: Directory) => void;

/** One directory on a disk in memory, with the faults of a real one. */
export class FakeDisk {
  /** Each step of an operation takes up to this long. Raise it to stall the disk. */
  maxLatencyMs = 1;
  /** A write that would take the files past this total fails with ENOSPC. */
  capacityBytes = Infinity;
  /** Runs before each step. It may inject any fault, which then hits that very step. */
  beforeStep: () => void = () => {};

  private visible: Directory = new Map();
  private readonly durable: Directory = new Map();
  private unsynced: DirectoryChange[] = [];
  private process = 0;
  private nextSyncFails = false;

  constructor(private readonly options: FakeDiskOptions) {}

  /** The view of one process. After a kill or a power loss its operations never finish. */
  mount(): Folder {
    const { process } = this;
    const step = <T>(action: () => T) => this.step(process, action);
    const fileOf = (inode: Inode): DurableFile => {
      let isOpen = true;
      return {
        write: async (position, chunks) => {
          if (!isOpen) throw systemError("EBADF");
          const range = await step(() => this.writeToCache(inode, position, Buffer.concat(chunks)));
          await step(() => {
            this.failIfDue();
            inode.flush(range.start, range.end);
            inode.unsynced.delete(range);
          });
        },
        close: () => step(() => void (isOpen = false)),
      };
    };
    const readerOf = (inode: Inode): ReadableFile => {
      let isOpen = true;
      const readNow = (position: number, target: Buffer) => {
        if (!isOpen) throw systemError("EBADF");
        if (inode.cached.copy(target, 0, position) < target.length) throw systemError("EOF");
      };
      return {
        sizeBytes: inode.cached.length,
        readNow,
        read: (position, target) => step(() => readNow(position, target)),
        close: () => step(() => void (isOpen = false)),
      };
    };
    return {
      path: "/fake/wal",
      list: () => step(() => this.names()),
      read: (name) => step(() => this.contentOf(name)),
      open: (name) => step(() => fileOf(this.find(name))),
      openToRead: (name) => step(() => readerOf(this.find(name))),
      create: (name) => step(() => fileOf(this.link(new Inode(), name))),
      rename: (from, to) => step(() => void this.link(this.find(from), to, from)),
      remove: (name) => step(() => this.unlink(name)),
      sync: async () => {
        const covered = await step(() => new Set(this.unsynced));
        await step(() => {
          this.failIfDue();
          for (const change of this.unsynced) if (covered.has(change)) change(this.durable);
          this.unsynced = this.unsynced.filter((change) => !covered.has(change));
        });
      },
    };
  }

  /** Ends the process. What it left unsynced stays readable, and stays at risk. */
  kill(): void {
    this.process++;
  }

  /** Ends the process, and keeps any subset of the unsynced sectors and directory changes. */
  losePower(): void {
    const { random, sectorBytes = 512 } = this.options;
    this.kill();
    for (const change of this.unsynced.splice(0)) if (random() < 0.5) change(this.durable);
    this.visible = new Map(this.durable);
    for (const inode of this.visible.values()) {
      for (const { start, end } of inode.unsynced) {
        const shareKept = random() * 2 - 0.5; // Often none, often all.
        for (let at = start - (start % sectorBytes); at < end; at += sectorBytes) {
          if (random() < shareKept) inode.flush(at, Math.min(at + sectorBytes, end));
        }
      }
      inode.unsynced.clear();
      inode.cached = Buffer.from(inode.durable);
    }
  }

  /** As on Linux, the data of the failed sync stays readable, and no later sync saves it. */
  failNextSync(): void {
    this.nextSyncFails = true;
  }

  /** Lifts the capacity, and calls off a sync failure that has not struck yet. */
  heal(): void {
    this.capacityBytes = Infinity;
    this.nextSyncFails = false;
  }

  flipBit(name: string, bit: number): void {
    const { cached, durable } = this.find(name);
    for (const bytes of [cached, durable]) bytes[bit >> 3]! ^= 1 << (bit & 7);
  }

  /** Changes a file behind the process's back. Undefined deletes it. */
  replace(name: string, content: Buffer | undefined): void {
    const inode = new Inode();
    inode.cached = Buffer.from(content ?? []);
    inode.flush(0, inode.cached.length);
    for (const directory of [this.visible, this.durable]) {
      if (content) directory.set(name, inode);
      else directory.delete(name);
    }
  }

  names(): string[] {
    return [...this.visible.keys()].sort();
  }

  contentOf(name: string): Buffer {
    return Buffer.from(this.find(name).cached);
  }

  get usedBytes(): number {
    return [...this.visible.values()].reduce((sum, inode) => sum + inode.cached.length, 0);
  }

  private step<T>(process: number, action: () => T): Promise<T> {
    const { clock, random } = this.options;
    return new Promise((resolve, reject) => {
      clock.after(random() * this.maxLatencyMs, () => {
        if (process === this.process) this.beforeStep();
        if (process !== this.process) return;
        try {
          resolve(action());
        } catch (error) {
          reject(error);
        }
      });
    });
  }

  private writeToCache(inode: Inode, start: number, bytes: Buffer) {
    const range = { start, end: start + bytes.length };
    const growth = range.end - inode.cached.length;
    if (growth > 0 && this.usedBytes + growth > this.capacityBytes) throw systemError("ENOSPC");
    inode.cached = grown(inode.cached, range.end);
    inode.cached.set(bytes, start);
    inode.unsynced.add(range);
    return range;
  }

  private link(inode: Inode, name: string, formerName?: string): Inode {
    this.changeDirectory((directory) => {
      if (formerName !== undefined) directory.delete(formerName);
      directory.set(name, inode);
    });
    return inode;
  }

  private unlink(name: string): void {
    this.find(name);
    this.changeDirectory((directory) => directory.delete(name));
  }

  private changeDirectory(change: DirectoryChange): void {
    change(this.visible);
    this.unsynced.push(change);
  }

  private find(name: string): Inode {
    const inode = this.visible.get(name);
    if (!inode) throw systemError("ENOENT");
    return inode;
  }

  private failIfDue(): void {
    if (!this.nextSyncFails) return;
    this.nextSyncFails = false;
    throw systemError("EIO");
  }
}

function grown(bytes: Buffer, size: number): Buffer {
  return size > bytes.length ? Buffer.concat([bytes], size) : bytes;
}

function systemError(code: string): Error {
  return Object.assign(new Error(`${code} on the fake disk`), { code });
}
