// What processes cost, from Linux's /proc.
import { readFileSync, readdirSync } from "node:fs";

const MICROS_PER_TICK = 10_000;

/** Of all its threads. The process's own total is too coarse for short operations. */
export function cpuMicrosOf(pid: number): number {
  const nanosOf = (thread: string): number =>
    parseInt(readFileSync(`/proc/${pid}/task/${thread}/schedstat`, "utf8"));
  return readdirSync(`/proc/${pid}/task`).reduce((sum, id) => sum + nanosOf(id), 0) / 1000;
}

/** Of this process's children that have ended. */
export function endedCpuMicros(): number {
  const [user, system] = readFileSync("/proc/self/stat", "utf8")
    .split(") ")[1]!
    .split(" ")
    .slice(13);
  return (Number(user) + Number(system)) * MICROS_PER_TICK;
}

export function ownCpuMicros(): number {
  const { user, system } = process.cpuUsage();
  return user + system;
}

/** `VmHWM` is the peak resident size. `RssAnon` is the present one, less mapped files. */
export function memoryBytesOf(pid: number, field: "VmHWM" | "RssAnon"): number {
  return 1024 * parseInt(readFileSync(`/proc/${pid}/status`, "utf8").split(`${field}:`)[1]!);
}
