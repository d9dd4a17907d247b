import type { Checkpoint, Entry, LogWrite } from "../../src/raft/types.ts";
import { Wal } from "../../src/wal/wal.ts";
import { FakeDisk } from "../support/fake-disk.ts";
import { leapingClock } from "../support/leaping-clock.ts";
import { Random } from "../support/random.ts";

export const identity = {
  clusterId: 2n ** 64n - 1n,
  memberId: 7n,
  origin: "backup é",
  incarnation: 5n,
};
export const configuration = { voters: [7n], learners: [], context: Buffer.from("urls") };
export const at = (index: number, term = 1): Checkpoint => ({ index, term, configuration });

export function entry(index: number, term = 1, size = 40): Entry {
  return { index, term, data: Buffer.alloc(size, `<${index}@${term}>`) };
}

export function change(parts: Partial<LogWrite>): LogWrite {
  return { ballot: undefined, restartAt: undefined, entries: [], commitIndex: 0, ...parts };
}

export function recordingLogger() {
  const lines: string[] = [];
  const log = (facts: object, message: string) => lines.push(`${message} ${JSON.stringify(facts)}`);
  return { lines, debug: log, info: log, warn: log, error: log };
}

/** A log with tiny segments on a fake disk. */
export function rig(seed = 1) {
  const random = new Random(seed);
  const clock = leapingClock();
  const disk = new FakeDisk({ random: random.fork().next, clock, sectorBytes: 32 });
  const logger = recordingLogger();
  const options = {
    firstSegmentBytes: 256,
    fullSegmentBytes: 512,
    randomBytes: (length: number) => random.bytes(length),
  };
  const pause = (ms: number) => new Promise<void>((wake) => clock.after(ms, wake));
  return {
    random,
    disk,
    logger,
    options,
    pause,
    create: () => Wal.create(disk.mount(), logger, identity, at(0), options),
    open: () => Wal.open(disk.mount(), logger, options),
    segments: () => disk.names().filter((name) => name.endsWith(".log")),
    /** One write per entry, with time for background work in between. */
    append: async (wal: Wal, from: number, to: number) => {
      for (let index = from; index <= to; index++) {
        await wal.write(change({ entries: [entry(index)] }));
        await pause(50);
      }
    },
  };
}

export function entries(from: number, to: number): Entry[] {
  return Array.from({ length: to - from + 1 }, (_, position) => entry(from + position));
}
