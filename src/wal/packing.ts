import { Packr } from "msgpackr";

/** Plain MessagePack. What it unpacks is copied, so that a small field never pins a whole file. */
export const packr = new Packr({ useRecords: false, copyBuffers: true });
