// Settings of V8 that suit a server. They change how fast it runs and nothing else.
import { getHeapStatistics, setFlagsFromString } from "node:v8";
import { MiB } from "../base/bytes.ts";

const ROOM_BYTES = 96 * MiB;
const [LEAST_PERCENT, MOST_PERCENT] = [25, 400];
const CHECK_MS = 1000;

/**
 * Tunes V8 once the server is up. Any sooner, Node's own modules would load without their
 * bytecode, and code that runs only at the start would be optimized for nothing.
 */
export async function startTuned<Server>(start: () => Promise<Server>): Promise<Server> {
  setInterval(paceCollections, CHECK_MS).unref();
  const server = await start();
  paceCollections();
  // Node 20 has no middle tier, so one request at a time stays in slow code for many seconds.
  // Optimizing sooner ends that, and with less inlining the compiler leaves the cores to requests.
  if (process.versions.v8.startsWith("11.")) {
    setFlagsFromString("--interrupt-budget=4000");
    setFlagsFromString("--no-reset-ticks-on-ic-update");
    setFlagsFromString("--no-reset-interrupt-on-ic-update");
    setFlagsFromString("--max-inlined-bytecode-size-cumulative=300");
  }
  // During a burst, V8 would take the objects of waiting requests for lasting ones, and from then on
  // make them in the old generation. That slows transactions by a tenth.
  setFlagsFromString("--no-allocation-site-pretenuring");
  return server;
}

/**
 * A full collection starts when the heap and its buffers have grown by a share of the heap. With
 * V8's own share, a small heap that passes on large values collects all the time, and a large
 * index may first grow to several times its size. So the share follows the heap's size.
 */
function paceCollections(): void {
  const percent = Math.round((100 * ROOM_BYTES) / getHeapStatistics().used_heap_size);
  const bounded = Math.min(Math.max(percent, LEAST_PERCENT), MOST_PERCENT);
  setFlagsFromString(`--heap-growing-percent=${bounded}`);
}
