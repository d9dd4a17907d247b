/** Ends the process with a bug, from a place where no library can catch it and carry on. */
export function crash(bug: unknown): void {
  process.nextTick(() => {
    throw bug;
  });
}
