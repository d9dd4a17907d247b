// etcd's Go client up to 3.4 puts an endpoint's whole URL in `:authority` when it dials one member,
// as `etcdctl endpoint status` and `defrag` do. Node's HTTP/2 resets such calls because of the
// slashes, and has no option to let them through. So the slashes are changed before it sees them.
//
// That header is spelled out once on a connection, in the first call. The client makes that call
// only after the server's SETTINGS, so a first set is sent from here, and its acknowledgement is
// kept from Node, which sends its own when it takes over.
import { getPackedSettings } from "node:http2";
import type { Settings } from "node:http2";
import type { Socket } from "node:net";

const PREFACE_BYTES = 24;
const FRAME_HEADER_BYTES = 9;
const [HEADERS, SETTINGS, WINDOW_UPDATE] = [1, 4, 8];
/** Go's client opens with this frame too. Most others do not, and are left alone. */
const EMPTY_SETTINGS = Buffer.from("000000040000000000", "hex");
const SETTINGS_ACK = Buffer.from("000000040100000000", "hex");

/** Such a client calls at once. One that has not by then is just keeping a connection ready. */
const FIRST_CALL_MS = 2000;
const MAX_HELD_BYTES = 1024 * 1024;

/** HPACK's opening of a new `:authority`. A length follows, and then the value. */
const AUTHORITY = 0x41;
// How "http://" and "https://" begin in HPACK's Huffman code, and the bits that turn each "/" into
// a "-". The length stays the same, so both ends' header tables stay in step.
const MENDS = [
  { scheme: Buffer.from("9d29aee30c", "hex"), flip: Buffer.from("00000001c7", "hex") },
  { scheme: Buffer.from("9d29ad1718", "hex"), flip: Buffer.from("000000000e38", "hex") },
];

export interface OpeningOptions {
  readonly timeoutMs: number;
  readonly maxConcurrentStreams: number;
}

/** Calls `onReady` once the start of an HTTP/2 connection is fit for Node to read. */
export function mendAuthority(
  socket: Socket,
  { timeoutMs, maxConcurrentStreams }: OpeningOptions,
  onReady: () => void,
): void {
  let held = Buffer.alloc(0);
  let isGreeted = false;
  let isIdle = false;
  const timers = [
    setTimeout(() => socket.destroy(), timeoutMs),
    setTimeout(() => ((isIdle = true), look()), Math.min(FIRST_CALL_MS, timeoutMs / 2)),
  ];
  const stopTimers = (): void => timers.forEach((timer) => clearTimeout(timer));

  function handOver(bytes: Buffer): void {
    stopTimers();
    socket.off("readable", look).unshift(bytes);
    onReady();
  }

  function look(): void {
    // With no size, Node 26 would give only the first chunk.
    const arrived = socket.read(socket.readableLength || undefined) as Buffer | null;
    if (arrived !== null) held = Buffer.concat([held, arrived]);
    if (held.length < PREFACE_BYTES + FRAME_HEADER_BYTES) return;
    const frames = wholeFrames(held.subarray(PREFACE_BYTES));
    if (frames[0]?.equals(EMPTY_SETTINGS) !== true) return handOver(held);
    if (!isGreeted) socket.write(settingsFrame({ maxConcurrentStreams }));
    isGreeted = true;
    if (held.length > MAX_HELD_BYTES) socket.destroy();

    const ack = frames.find((frame) => frame.equals(SETTINGS_ACK));
    const first = frames.find((frame) => frame[3] !== SETTINGS && frame[3] !== WINDOW_UPDATE);
    if (ack === undefined || (first === undefined && !isIdle)) return;
    if (first?.[3] === HEADERS) mend(first);
    const ackAt = ack.byteOffset - held.byteOffset;
    handOver(Buffer.concat([held.subarray(0, ackAt), held.subarray(ackAt + ack.length)]));
  }

  socket.once("close", stopTimers).on("readable", look);
  look();
}

function settingsFrame(settings: Settings): Buffer {
  const frame = Buffer.concat([EMPTY_SETTINGS, getPackedSettings(settings)]);
  frame.writeUIntBE(frame.length - FRAME_HEADER_BYTES, 0, 3);
  return frame;
}

function wholeFrames(bytes: Buffer): Buffer[] {
  const frames: Buffer[] = [];
  for (let start = 0; start + FRAME_HEADER_BYTES <= bytes.length;) {
    const end = start + FRAME_HEADER_BYTES + bytes.readUIntBE(start, 3);
    if (end > bytes.length) break;
    frames.push(bytes.subarray(start, (start = end)));
  }
  return frames;
}

function mend(frame: Buffer): void {
  for (const { scheme, flip } of MENDS) {
    const at = frame.indexOf(scheme);
    if (frame[at - 2] === AUTHORITY) flip.forEach((bits, offset) => (frame[at + offset]! ^= bits));
  }
}
