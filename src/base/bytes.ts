/** A copy that shares memory with nothing. A small view that is kept would hold a whole slab. */
export function ownCopy(bytes: Uint8Array): Buffer {
  const copy = Buffer.allocUnsafeSlow(bytes.length);
  copy.set(bytes);
  return copy;
}

export const KiB = 1024;
export const MiB: number = 1024 * KiB;

export function sizeOfAll(buffers: readonly Buffer[]): number {
  return buffers.reduce((sum, buffer) => sum + buffer.length, 0);
}
