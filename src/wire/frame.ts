// gRPC puts five bytes before each message: a flag for compression, and the length.
export const PREFIX_BYTES = 5;

/**
 * How far a message may exceed `--max-request-bytes`. As in etcd, a request a little over the limit
 * thus reaches its handler, for a clearer error.
 */
export const MESSAGE_SLACK_BYTES = 512 * 1024;

/** An uncompressed message behind its prefix, or only the start of one that is `length` in all. */
export function framed(start: Buffer, length: number = start.length): Buffer {
  const frame = Buffer.allocUnsafe(PREFIX_BYTES + start.length);
  frame.set(start, frame.writeUInt32BE(length, frame.writeUInt8(0)));
  return frame;
}

/** Whether these bytes are one uncompressed message behind its prefix, as most chunks are. */
export function isOneFrame(chunk: Buffer): boolean {
  const size = chunk.length - PREFIX_BYTES;
  return size >= 0 && chunk[0] === 0 && chunk.readUInt32BE(1) === size;
}
