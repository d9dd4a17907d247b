// Plain MessagePack. msgpackr packs into a slab that it shares among results, and makes each new
// one four times the size of what overflowed the last. Here one slab is used again and again.
import { Packr, RESET_BUFFER_MODE, Unpackr } from "msgpackr";
import { ownCopy } from "./bytes.ts";

const packr = new Packr({ useRecords: false });
const copier = new Unpackr({ useRecords: false, copyBuffers: true });

/** The result is overwritten by whatever is packed next. */
export function packForNow(value: unknown): Buffer {
  return packr.pack(value, RESET_BUFFER_MODE);
}

export function packToKeep(value: unknown): Buffer {
  return ownCopy(packForNow(value));
}

/** Any bytes in the result are views of the input. */
export function unpackViews(packed: Buffer): unknown {
  return packr.unpack(packed);
}

/** Any bytes in the result are copies, so that a small field never pins a whole file. */
export function unpackCopies(packed: Buffer): unknown {
  return copier.unpack(packed);
}
