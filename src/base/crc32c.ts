import { createRequire } from "node:module";

let library: typeof import("@node-rs/crc32") | undefined;

/** The checksum of etcd's hashes. Its add-on is slow to load and rarely needed, so it waits. */
export function crc32c(data: Buffer | string, seed?: number): number {
  library ??= createRequire(import.meta.url)("@node-rs/crc32") as NonNullable<typeof library>;
  return library.crc32c(data, seed);
}
