import { MiB, sizeOfAll } from "../base/bytes.ts";
import type { DurableFile, Folder, ReadableFile } from "../base/folder.ts";
import { DamageError } from "./database.ts";

/** A run of bytes in one file. */
export interface Place {
  readonly file: number;
  readonly offset: number;
  readonly length: number;
}

interface ValueFile {
  readonly reader: ReadableFile;
  sizeBytes: number;
}

const nameOf = (file: number): string => `${String(file).padStart(12, "0")}.values`;

/** Numbered files that only grow, one at a time, and are removed whole. */
export class ValueFiles {
  /** A file takes no more once it has this size. */
  readonly fullBytes: number;

  readonly #folder: Folder;
  readonly #files = new Map<number, ValueFile>();
  /** The file that grows. It may not exist yet. */
  #last = 1;
  #writer: DurableFile | undefined;

  private constructor(folder: Folder, fullBytes: number) {
    this.#folder = folder;
    this.fullBytes = fullBytes;
  }

  static async open(folder: Folder, fullBytes: number = 32 * MiB): Promise<ValueFiles> {
    const files = new ValueFiles(folder, fullBytes);
    for (const name of await folder.list()) {
      if (/^\d{12}\.values$/.test(name)) await files.#adopt(parseInt(name, 10));
    }
    return files;
  }

  get sizeBytes(): number {
    return [...this.#files.values()].reduce((sum, file) => sum + file.sizeBytes, 0);
  }

  sizeOf(file: number): number {
    return this.#files.get(file)?.sizeBytes ?? 0;
  }

  /** Durable when it resolves. One at a time, and never during `seal`. */
  async append(chunks: readonly Buffer[]): Promise<Place> {
    if (this.sizeOf(this.#last) >= this.fullBytes) await this.seal();
    this.#writer ??= await this.#openLast();
    const last = this.#files.get(this.#last)!;
    const place = { file: this.#last, offset: last.sizeBytes, length: sizeOfAll(chunks) };
    await this.#writer.write(place.offset, chunks);
    last.sizeBytes += place.length;
    return place;
  }

  /** Later appends go to a new file. Returns all that there are now. */
  async seal(): Promise<number[]> {
    await this.#writer?.close();
    this.#writer = undefined;
    if (this.#files.has(this.#last)) this.#last++;
    return [...this.#files.keys()];
  }

  readNow(place: Place): Buffer {
    const reader = this.#readerOf(place);
    const bytes = Buffer.allocUnsafe(place.length);
    try {
      reader.readNow(place.offset, bytes);
      return bytes;
    } catch (error) {
      throw this.#damage(place, error);
    }
  }

  /** Throws unless the place lies within a file. */
  check(place: Place): void {
    this.#readerOf(place);
  }

  async read(place: Place, target: Buffer): Promise<void> {
    const reader = this.#readerOf(place);
    await reader.read(place.offset, target).catch((error: unknown) => {
      throw this.#damage(place, error);
    });
  }

  /** It must be sealed. */
  async remove(file: number): Promise<void> {
    const { reader } = this.#files.get(file)!;
    this.#files.delete(file);
    await reader.close();
    await this.#folder.remove(nameOf(file));
  }

  async close(): Promise<void> {
    await this.seal();
    const files = [...this.#files.values()];
    this.#files.clear();
    for (const { reader } of files) await reader.close();
  }

  async #openLast(): Promise<DurableFile> {
    const [name, exists] = [nameOf(this.#last), this.#files.has(this.#last)];
    const writer = await (exists ? this.#folder.open(name) : this.#folder.create(name));
    if (!exists) await this.#adopt(this.#last);
    // Of an old file too: a killed process may have made it, and not synced its name.
    await this.#folder.sync();
    return writer;
  }

  async #adopt(file: number): Promise<void> {
    const reader = await this.#folder.openToRead(nameOf(file));
    this.#files.set(file, { reader, sizeBytes: reader.sizeBytes });
    this.#last = Math.max(this.#last, file);
  }

  #readerOf(place: Place): ReadableFile {
    const file = this.#files.get(place.file);
    if (file !== undefined && place.offset + place.length <= file.sizeBytes) return file.reader;
    throw this.#damage(place, "it is missing or cut short");
  }

  #damage({ file }: Place, cause: unknown): DamageError {
    return new DamageError(`${this.#folder.path}/${nameOf(file)}: ${String(cause)}`);
  }
}
