// A file that was synced can still be lost with the power, until the name that leads to it is too.
import { mkdir, open, stat } from "node:fs/promises";
import { dirname, resolve } from "node:path";

/** Makes whatever part of the path is missing, durably and for the owner alone. */
export async function makeDirectory(location: string): Promise<void> {
  const path = resolve(location);
  const parent = dirname(path);
  if (path === parent || (await isDirectory(path))) return;
  // Node's `recursive` tries for ever where a folder exists and yet answers ENOENT, as /proc does.
  await makeDirectory(parent);
  await mkdir(path, { mode: 0o700 }).catch(async (error: unknown) => {
    // Another member may have made a shared parent meanwhile.
    if (!(await isDirectory(path))) throw error;
  });
  await syncDirectory(parent);
}

function isDirectory(path: string): Promise<boolean> {
  return stat(path).then(
    (stats) => stats.isDirectory(),
    () => false,
  );
}

export async function syncDirectory(path: string): Promise<void> {
  if (process.platform === "win32") return; // It has no such call.
  const handle = await open(path, "r");
  await handle.sync().finally(() => handle.close());
}
