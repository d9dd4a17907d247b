// msgpackr packs into a slab that it shares among results, and makes each new one four times the
// size of what overflowed the last. These two keep using one slab instead.
import { Packr, RESET_BUFFER_MODE } from "msgpackr";
import { ownCopy } from "./bytes.ts";

const packr = new Packr({ useRecords: false });

/** The result is overwritten by whatever is packed next. */
export function packForNow(value: unknown): Buffer {
  return packr.pack(value, RESET_BUFFER_MODE);
}

export function packToKeep(value: unknown): Buffer {
  return ownCopy(packForNow(value));
}
