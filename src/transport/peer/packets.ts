// What travels between members: packets of a length (u32), a kind (u8) and that many bytes.
//
//     a link    Link, Frame (the greeting)  ->  Frame (the reply), then frames both ways
//     a fetch   Fetch, Frame (the request)  ->  any number of frames, then End
//
// Plain TCP carries them, because a gRPC message costs both ends several times as much.
import { PeerError } from "../../member/peer-network.ts";

export enum Kind {
  /** These two hold "quorate-peer/<name>;". It proves nothing, but tells a capture who dialled. */
  Link = 1,
  Fetch = 2,
  /** What it means is in src/member/. */
  Frame = 3,
  /** Holds the reason if the answer failed. Without an empty one, no answer is whole. */
  End = 4,
  Ping = 5,
  Pong = 6,
}

export const ALPN_NAME = "quorate-peer";

const KIND_AT = 4;
const HEADER_BYTES = 5;

export function encodePacket(kind: Kind, content: Buffer): Buffer {
  const packet = Buffer.allocUnsafe(HEADER_BYTES + content.length);
  packet.writeUInt32BE(content.length);
  packet[KIND_AT] = kind;
  packet.set(content, HEADER_BYTES);
  return packet;
}

/** Finds the packets in a stream of chunks. Only one that spans chunks is copied, and just once. */
export class PacketReader {
  maxContentBytes: number;
  readonly #onPacket: (kind: Kind, content: Buffer) => void;
  readonly #header = Buffer.alloc(HEADER_BYTES);
  /** The header or the content, whichever is arriving. */
  #part: Buffer = this.#header;
  #filled = 0;

  constructor(maxContentBytes: number, onPacket: (kind: Kind, content: Buffer) => void) {
    this.maxContentBytes = maxContentBytes;
    this.#onPacket = onPacket;
  }

  read(chunk: Buffer): void {
    for (let position = 0; position < chunk.length;) {
      const copied = chunk.copy(this.#part, this.#filled, position);
      position += copied;
      if ((this.#filled += copied) < this.#part.length) return;
      this.#filled = 0;
      if (this.#part !== this.#header) {
        this.#deliver(this.#part);
        continue;
      }
      const size = this.#header.readUInt32BE();
      if (size > this.maxContentBytes) throw new PeerError("the peer sent too long a message");
      if (position + size > chunk.length) this.#part = Buffer.allocUnsafe(size);
      else this.#deliver(chunk.subarray(position, (position += size)));
    }
  }

  #deliver(content: Buffer): void {
    this.#part = this.#header;
    this.#onPacket(this.#header[KIND_AT]!, content);
  }
}
