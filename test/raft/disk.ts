/** A stored log as a value, and what writes do to it. */
import type { Checkpoint, LogWrite, StoredLog } from "../../src/raft/types.ts";

export function emptyLog(base: Checkpoint): StoredLog {
  return { ballot: { term: 0, votedFor: undefined }, base, entries: [], commitIndex: 0 };
}

export function afterWrite(disk: StoredLog, write: LogWrite): StoredLog {
  const base = write.restartAt ?? disk.base;
  const old = write.restartAt ? [] : disk.entries;
  const keep = write.entries[0] ? write.entries[0].index - base.index - 1 : old.length;
  if (keep < 0 || keep > old.length) throw new Error("a write must continue the stored log");
  return {
    ballot: write.ballot ?? disk.ballot,
    base,
    entries: [...old.slice(0, keep), ...write.entries],
    commitIndex: write.commitIndex,
  };
}

export function afterTrim(disk: StoredLog, base: Checkpoint): StoredLog {
  if (base.index <= disk.base.index) return disk;
  if (termOnDisk(disk, base.index) !== base.term) throw new Error("a new base must be on disk");
  return { ...disk, base, entries: disk.entries.slice(base.index - disk.base.index) };
}

export function termOnDisk(disk: StoredLog, index: number): number | undefined {
  if (index === disk.base.index) return disk.base.term;
  return disk.entries[index - disk.base.index - 1]?.term;
}
