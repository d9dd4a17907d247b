import { statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { makeDirectory } from "../../src/base/directories.ts";
import { tempFolder } from "../support/cluster.ts";

test("folders that are made together may share a new parent, and all are the owner's alone", async () => {
  const parent = join(tempFolder(), "a/b");
  const children = ["m1", "m2", "m3"].map((name) => join(parent, name));
  await Promise.all(children.map(makeDirectory));
  for (const path of [parent, ...children]) expect(statSync(path).mode & 0o777).toBe(0o700);
});

test("a file in the way is an error that names it", async () => {
  const file = join(tempFolder(), "file");
  writeFileSync(file, "");
  for (const path of [file, join(file, "below")]) {
    await expect(makeDirectory(path)).rejects.toMatchObject({ code: "EEXIST", path: file });
  }
});
