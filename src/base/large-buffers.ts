// Large responses and writes are built in memory that is used again. V8 collects its whole heap
// for each 64 MiB of fresh buffers, and the kernel must clear every page of them.
import { KiB } from "./bytes.ts";

const LARGE_BYTES = 64 * KiB;
const MOST_SPARES = 16;

const lent = new WeakSet<ArrayBufferLike>();
/** Weak, so that memory which is not needed again goes with the next full collection. */
let spares: WeakRef<ArrayBufferLike>[] = [];

/** Like `Buffer.allocUnsafe`. */
export function borrowBuffer(size: number): Buffer {
  if (size < LARGE_BYTES) return Buffer.allocUnsafe(size);
  // The slack lets it serve again for a list that has grown a little.
  const memory = takeSpare(size) ?? Buffer.allocUnsafeSlow(size + (size >>> 3)).buffer;
  lent.add(memory);
  return Buffer.from(memory, 0, size);
}

/** Optional, and ignored if it was not borrowed. Nothing may use any view of it afterwards. */
export function returnBuffer({ buffer }: Buffer): void {
  if (lent.delete(buffer)) spares = [new WeakRef(buffer), ...spares.slice(0, MOST_SPARES - 1)];
}

function takeSpare(size: number): ArrayBufferLike | undefined {
  const position = spares.findIndex((spare) => {
    const room = spare.deref()?.byteLength ?? 0;
    return size <= room && room <= 1.5 * size;
  });
  return position < 0 ? undefined : spares.splice(position, 1)[0]!.deref();
}
