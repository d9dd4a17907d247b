import { isUtf8 } from "node:buffer";
import type { AuthContents } from "../auth/auth-store.ts";
import type { AlarmMember } from "../wire/messages.ts";
import { AlarmType } from "../wire/messages.ts";
import { codecs } from "../wire/schema.ts";
import { MalformedError } from "./bolt-pages.ts";
import type { BoltRecord } from "./bolt-pages.ts";
import { BoltReader, explained } from "./bolt-reader.ts";
import type { ReadOptions } from "./bolt-reader.ts";
import { Bucket, decodeChange, decodeInteger, decodeLease, decodeRevision } from "./records.ts";
import type { Change, SavedLease } from "./records.ts";

/** What a snapshot file holds. Whatever is wrong with it is an `OperatorError`. */
export class SnapshotFile {
  readonly bolt: BoltReader;
  readonly #path: string;

  private constructor(path: string, bolt: BoltReader) {
    this.#path = path;
    this.bolt = bolt;
  }

  /** The file is open while `use` runs. */
  static async read<Result>(
    path: string,
    options: ReadOptions,
    use: (file: SnapshotFile) => Promise<Result>,
  ): Promise<Result> {
    const bolt = await BoltReader.open(path, options);
    try {
      // Any other program's bbolt file would restore as an empty store.
      const missing = [Bucket.history, Bucket.meta].find((name) => !bolt.buckets.includes(name));
      if (missing === undefined) return await use(new SnapshotFile(path, bolt));
      throw explained(path, new MalformedError(`it lacks etcd's bucket "${missing}"`));
    } finally {
      await bolt.close();
    }
  }

  /** Oldest first. Values are views of larger buffers. */
  changes(): AsyncIterable<Change[]> {
    return this.#decoded(Bucket.history, decodeChange);
  }

  leases(): AsyncIterable<SavedLease[]> {
    return this.#decoded(Bucket.leases, decodeLease);
  }

  /** A compaction that etcd had only begun counts too. It is -1 before any compaction. */
  async compactRevision(): Promise<number> {
    const finished = await this.#value(Bucket.meta, "finishedCompactRev", decodeRevision);
    const scheduled = await this.#value(Bucket.meta, "scheduledCompactRev", decodeRevision);
    return Math.max(finished ?? -1, scheduled ?? -1);
  }

  /** Written by etcd 3.6 and later. */
  storageVersion(): Promise<string | undefined> {
    return this.#value(Bucket.meta, "storageVersion", String);
  }

  async auth(): Promise<AuthContents> {
    return {
      isEnabled: (await this.#value(Bucket.auth, "authEnabled", decodeSwitch)) ?? false,
      revision: (await this.#value(Bucket.auth, "authRevision", decodeInteger)) || 1,
      users: await this.#all(Bucket.users, ({ value }) => wellNamed(codecs.User.decode(value))),
      roles: await this.#all(Bucket.roles, ({ value }) => wellNamed(codecs.Role.decode(value))),
    };
  }

  async alarms(): Promise<AlarmMember[]> {
    const alarms = await this.#all(Bucket.alarms, ({ key }) => codecs.AlarmMember.decode(key));
    return alarms.filter(({ alarm }) => alarm !== AlarmType.NONE);
  }

  async #value<Value>(
    bucket: string,
    name: string,
    decode: (value: Buffer) => Value,
  ): Promise<Value | undefined> {
    const found = await this.#all(bucket, ({ key, value }) =>
      key.toString() === name ? [decode(value)] : [],
    );
    return found.flat()[0];
  }

  async #all<Item>(bucket: string, decode: (record: BoltRecord) => Item): Promise<Item[]> {
    const items: Item[] = [];
    for await (const batch of this.#decoded(bucket, decode)) items.push(...batch);
    return items;
  }

  async *#decoded<Item>(
    bucket: string,
    decode: (record: BoltRecord) => Item,
  ): AsyncIterable<Item[]> {
    const checked = (record: BoltRecord): Item => {
      try {
        return decode(record);
      } catch (error) {
        const problem = `in the bucket "${bucket}", ${(error as Error).message}`;
        throw explained(this.#path, new MalformedError(problem));
      }
    };
    for await (const batch of this.bolt.records(bucket)) yield batch.map(checked);
  }
}

/** Strict, because a wrong guess of "off" would let everyone in. */
function decodeSwitch(value: Buffer): boolean {
  if (value.length !== 1 || value[0]! > 1) throw new MalformedError("auth is neither on nor off");
  return value[0] === 1;
}

/** Names are held as text, where two that are not UTF-8 could become one. */
function wellNamed<Named extends { name: Buffer }>(named: Named): Named {
  if (named.name.length > 0 && isUtf8(named.name)) return named;
  throw new MalformedError("a name is empty or not UTF-8");
}
