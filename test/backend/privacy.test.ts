import { chmodSync, statSync } from "node:fs";
import { expect, test } from "vitest";
import { levelHome } from "../../src/backend/level.ts";
import { tempFolder } from "../support/cluster.ts";

test("only its owner can read the state, even in a data folder that is open to all", async () => {
  const dataDir = tempFolder();
  chmodSync(dataDir, 0o755);
  const home = levelHome(dataDir);
  await (await home.stage()).close();
  await home.promote();
  await (await home.open())!.close();
  expect((statSync(home.path).mode & 0o777).toString(8)).toBe("700");
});
