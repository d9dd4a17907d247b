import fs from "node:fs";
import { open, readdir, readFile, rename, unlink } from "node:fs/promises";
import { dirname, join, resolve } from "node:path";
import { promisify } from "node:util";
import { sizeOfAll } from "./bytes.ts";
import { makeDirectory, syncDirectory } from "./directories.ts";

/** The file operations that storage needs, inside one directory. */
export interface Folder {
  /** For messages. */
  readonly path: string;
  /** Empty if the directory does not exist yet. */
  list(): Promise<string[]>;
  read(name: string): Promise<Buffer>;
  /** Makes an empty file, or empties the one that has this name. */
  create(name: string): Promise<DurableFile>;
  open(name: string): Promise<DurableFile>;
  openToRead(name: string): Promise<ReadableFile>;
  /** Atomically replaces any file named `to`. */
  rename(from: string, to: string): Promise<void>;
  remove(name: string): Promise<void>;
  /** Until this resolves, a power loss may undo any creation, renaming or removal. */
  sync(): Promise<void>;
}

export interface DurableFile {
  /** Durable when it resolves. A power loss before that may keep any of the sectors. */
  write(position: number, chunks: readonly Buffer[]): Promise<void>;
  close(): Promise<void>;
}

/** A read fills all of `target`, or fails. */
export interface ReadableFile {
  /** When it was opened. */
  readonly sizeBytes: number;
  readNow(position: number, target: Buffer): void;
  read(position: number, target: Buffer): Promise<void>;
  close(): Promise<void>;
}

const { O_CREAT, O_DSYNC, O_TRUNC, O_WRONLY } = fs.constants;
/** Elsewhere O_DSYNC is missing, or leaves the data in the drive's cache. */
const WRITES_SYNC_THEMSELVES = process.platform === "linux";
const WRITE_FLAGS = O_WRONLY | (WRITES_SYNC_THEMSELVES ? O_DSYNC : 0);
const writev = promisify(fs.writev);

export function diskFolder(location: string): Folder {
  const path = resolve(location);
  let made: Promise<void> | undefined;
  return {
    path,
    list: () => readdir(path).catch(emptyIfMissing),
    read: (name) => readFile(join(path, name)),
    async create(name) {
      // A killed process may have made it, and not synced its name.
      await (made ??= makeDirectory(path).then(() => syncDirectory(dirname(path))));
      return openFile(join(path, name), WRITE_FLAGS | O_CREAT | O_TRUNC);
    },
    open: (name) => openFile(join(path, name), WRITE_FLAGS),
    openToRead: (name) => openToRead(join(path, name)),
    rename: (from, to) => rename(join(path, from), join(path, to)),
    remove: (name) => unlink(join(path, name)),
    sync: () => syncDirectory(path),
  };
}

async function openFile(path: string, flags: number): Promise<DurableFile> {
  const handle = await open(path, flags, 0o600);
  async function write(position: number, chunks: readonly Buffer[]): Promise<void> {
    const { bytesWritten } = await writev(handle.fd, chunks, position);
    if (bytesWritten < sizeOfAll(chunks)) {
      // A short write hides its cause, such as a full disk. Writing the rest brings it out.
      return write(position + bytesWritten, [Buffer.concat(chunks).subarray(bytesWritten)]);
    }
    if (!WRITES_SYNC_THEMSELVES) await handle.datasync();
  }
  return { write, close: () => handle.close() };
}

async function openToRead(path: string): Promise<ReadableFile> {
  const handle = await open(path, "r");
  const expectFilled = (target: Buffer, bytesRead: number): void => {
    if (bytesRead < target.length) throw new Error("the file ends too early");
  };
  return {
    sizeBytes: (await handle.stat()).size,
    readNow: (position, target) =>
      expectFilled(target, fs.readSync(handle.fd, target, 0, target.length, position)),
    read: async (position, target) =>
      expectFilled(target, (await handle.read(target, 0, target.length, position)).bytesRead),
    close: () => handle.close(),
  };
}

function emptyIfMissing(error: NodeJS.ErrnoException): string[] {
  if (error.code === "ENOENT") return [];
  throw error;
}
