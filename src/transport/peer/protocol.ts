// The messages of proto/transport/peer.proto, and the limits that both ends keep to.
import { join } from "node:path";
import protobuf from "protobufjs";
import { packageRoot } from "../../base/package-root.ts";
import { PeerError } from "../../member/peer-network.ts";

export const linkPath = "/quorate.Peer/Link";
export const fetchPath = "/quorate.Peer/Fetch";

/** Enough to keep 100 MB/s flowing over a round trip of 40 ms. */
export const windowBytes = 8 * 1024 * 1024;
/** A message takes no more frames once it holds this much. */
export const batchBytes = 256 * 1024;
/** A frame's tag and length. */
const frameOverheadBytes = 6;

export function maxMessageBytes(maxFrameBytes: number): number {
  return batchBytes + maxFrameBytes + frameOverheadBytes;
}

const Frames = protobuf
  .loadSync(join(packageRoot, "proto/transport/peer.proto"))
  .lookupType("quorate.Frames");

export function encodeFrames(frames: readonly Buffer[], dialler?: string): Buffer {
  return Frames.encode({ frames, dialler }).finish() as Buffer;
}

/** The frames are views of the message. */
export function decodeFrames(message: Buffer): Buffer[] {
  try {
    return (Frames.decode(message) as unknown as { frames: Buffer[] }).frames;
  } catch {
    throw new PeerError("the peer sent a malformed message");
  }
}

export function decodeFrame(message: Buffer): Buffer {
  const [frame, extra] = decodeFrames(message);
  if (frame === undefined || extra !== undefined) throw new PeerError("expected a single frame");
  return frame;
}
