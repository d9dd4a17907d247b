// A file that was synced can still be lost with the power, until the name that leads to it is too.
import { mkdir, open } from "node:fs/promises";
import { dirname, resolve } from "node:path";

/** Makes whatever part of the path is missing, durably and for the owner alone. */
export async function makeDirectory(location: string): Promise<void> {
  const path = resolve(location);
  const outermostNew = await mkdir(path, { recursive: true, mode: 0o700 });
  if (outermostNew === undefined) return;
  for (let child = path; child.length >= outermostNew.length; child = dirname(child)) {
    await syncDirectory(dirname(child));
  }
}

export async function syncDirectory(path: string): Promise<void> {
  if (process.platform === "win32") return; // It has no such call.
  const handle = await open(path, "r");
  await handle.sync().finally(() => handle.close());
}
