import { cpSync, mkdtempSync, readFileSync, readdirSync } from "node:fs";
import { rmSync, truncateSync, writeFileSync } from "node:fs";
import { type FileHandle, open } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { ClassicLevel } from "classic-level";
import { afterEach, beforeEach, describe, expect, test, vi } from "vitest";
import { Backend } from "../../src/backend/backend.ts";
import { DamageError } from "../../src/backend/database.ts";
import type { Database } from "../../src/backend/database.ts";
import { levelHome } from "../../src/backend/level.ts";
import type { Page } from "../../src/backend/pages.ts";
import { checkpointAt } from "./checkpoint.ts";

const options = { pageBytes: 1, cacheBytes: 0 };
const PAGES = 5;
const pageOf = (number: number) => Buffer.alloc(50_000, `page ${number};`);

let folder: string;
const path = (...names: string[]) => join(folder, ...names);
const opened: Database[] = [];
beforeEach(() => void (folder = mkdtempSync(join(tmpdir(), "quorate-backend-"))));
afterEach(async () => {
  for (const database of opened.splice(0)) await database.close();
  rmSync(folder, { recursive: true });
});

/** Stages a database with one batch for each page. */
async function stage(label: string) {
  const backend = new Backend(await levelHome(folder).stage(), options);
  for (let number = 0; number < PAGES; number++) {
    backend.pages.append(pageOf(number).length).raw(pageOf(number));
    backend.table("notes").set("label", label);
    // More than a block of LevelDB's log, so that damage to one batch spares the last.
    for (const row of "abcdefgh") {
      backend.table("filler").set(`${number}${row}`, `row ${number};`.repeat(1000));
    }
    await backend.flush(checkpointAt(number));
  }
  await backend.close();
}

async function load() {
  const database = await levelHome(folder).open();
  if (database === undefined) throw new Error("there is no database");
  opened.push(database);
  const backend = new Backend(database, options);
  const pages: Page[] = [];
  await backend.load((page) => pages.push(page));
  return { backend, database, pages, label: backend.table("notes").get("label") };
}

async function create({ inTables }: { inTables: boolean }) {
  await stage("old");
  await levelHome(folder).promote();
  if (inTables) await (await load()).backend.close();
}

function fileEnding(suffix: string, state = "state") {
  return path(
    state,
    readdirSync(path(state)).find((name) => name.endsWith(suffix))!,
  );
}

function flipBitNear(text: string, file: string) {
  const content = readFileSync(file);
  content[content.indexOf(text) + 20]! ^= 4;
  writeFileSync(file, content);
}

test("an empty folder has no database", async () => {
  expect(await levelHome(folder).open()).toBeUndefined();
});

test("what was flushed comes back, and what was not does not", async () => {
  await create({ inTables: false });
  const { backend, pages } = await load();
  const rows = backend.table<unknown>("rows");
  rows.set("a/é", { id: 2n ** 63n + 1n, bytes: Buffer.of(1) });
  rows.set("gone", 1);
  await backend.flush(checkpointAt(8));
  rows.delete("gone");
  backend.pages.replace(pages[0]!, Buffer.alloc(0));
  backend.pages.replace(pages[1]!, Buffer.from("short"));
  const { digest } = backend;
  const flushed = backend.flush(checkpointAt(9));
  rows.set("too late", 1);
  await flushed;
  await backend.close();

  const again = await load();
  expect([again.backend.durable, again.backend.digest]).toEqual([checkpointAt(9), digest]);
  expect([...again.backend.table("rows").rows]).toEqual([["a/é", rows.get("a/é")]]);
  expect(again.pages.map((page) => again.backend.pages.peek(page).toString())).toEqual([
    "short",
    ...[2, 3, 4].map((number) => pageOf(number).toString()),
  ]);
});

test("a folder that is in use is refused, but not as damage", async () => {
  await create({ inTables: true });
  await load();
  const error: unknown = await load().catch((error: unknown) => error);
  expect(error).toBeInstanceOf(Error);
  expect(error).not.toBeInstanceOf(DamageError);
});

test("a flush syncs the folder too, as LevelDB may have begun a new file", async () => {
  await create({ inTables: true });
  const { backend } = await load();
  const handle = await open(folder);
  const syncs = vi.spyOn(Object.getPrototypeOf(handle) as FileHandle, "sync");
  await handle.close();
  await backend.flush(checkpointAt(9));
  expect(syncs).toHaveBeenCalledTimes(1);
  syncs.mockRestore();
});

test("many calls to reclaim take one thread, and outlive a close", async () => {
  await create({ inTables: true });
  const { backend } = await load();
  const compactions = vi.spyOn(ClassicLevel.prototype, "compactRange");
  const reclaimOften = () => Promise.all(Array.from({ length: 8 }, () => backend.reclaim()));
  await reclaimOften();
  expect(compactions).toHaveBeenCalledTimes(1);
  await Promise.all([reclaimOften(), backend.close()]);
  compactions.mockRestore();
});

test("writes beside a scan never bring back older values", async () => {
  const keys = Array.from({ length: 10_000 }, (_, number) => Buffer.from(`${number}`));
  const fill = (database: Database, value: Buffer) => {
    const batch = database.batch();
    for (const key of keys) batch.put(key, value);
    return batch.commit();
  };
  const [older, newer] = [Buffer.of(1), Buffer.alloc(1400, 2)];
  const staged = await levelHome(folder).stage();
  await fill(staged, older);
  await staged.close();
  await levelHome(folder).promote();
  const database = (await levelHome(folder).open())!;
  opened.push(database);
  const scan = database.scan()[Symbol.asyncIterator]();
  const steps = [await scan.next()];
  // This overfills LevelDB's first level, so it then moves some tables down and leaves the rest.
  await fill(database, newer);
  await database.reclaim();
  await expect.poll(() => readFileSync(path("state", "LOG"), "utf8")).toContain("Moved #");
  expect(keys.filter((key) => !database.get(key)!.equals(newer)).map(String)).toEqual([]);
  while (!steps.at(-1)!.done) steps.push(await scan.next());
  const scanned = steps.flatMap((step) => (step.done ? [] : step.value));
  expect(scanned.map(([, value]) => value.length)).toEqual(keys.map(() => older.length));
});

test("garbage from before a restart still counts towards a reclaim", async () => {
  await create({ inTables: false });
  const { backend, pages } = await load();
  for (const page of pages.slice(1)) backend.pages.replace(page, Buffer.alloc(0));
  await backend.flush(checkpointAt(9));
  await backend.close();
  expect((await load()).backend.staleBytes).toBeGreaterThanOrEqual(4 * pageOf(0).length);
});

test("a large row that is often rewritten makes a reclaim worth it", async () => {
  await create({ inTables: false });
  const { backend } = await load();
  for (let turn = 0; turn < 9; turn++) backend.table("notes").set("big", "x".repeat(1_000_000));
  expect(backend.isWorthReclaiming).toBe(true);
});

test("garbage counts towards a reclaim only once it is flushed", async () => {
  await create({ inTables: false });
  const { backend, database } = await load();
  backend.pages.append(9_000_000).raw(Buffer.alloc(9_000_000));
  const flushed = backend.flush(checkpointAt(8));
  backend.pages.replace(backend.pages.open!, Buffer.alloc(0));
  await flushed;
  if (backend.isWorthReclaiming) await backend.reclaim();
  await backend.flush(checkpointAt(9));
  if (backend.isWorthReclaiming) await backend.reclaim();
  expect(database.leastSizeBytes).toBeLessThan(1_000_000);
});

test("a large configuration, which every flush rewrites, makes a reclaim worth it", async () => {
  await create({ inTables: false });
  const { backend } = await load();
  const configuration = { ...checkpointAt(9).configuration, context: Buffer.alloc(3_000_000) };
  for (let turn = 0; turn < 3; turn++) await backend.flush({ ...checkpointAt(9), configuration });
  expect(backend.isWorthReclaiming).toBe(true);
});

describe("damage is found at open", () => {
  test.each<[string, () => void]>([
    ["a flipped bit in a table", () => flipBitNear("row 2;", fileEnding(".ldb"))],
    ["a flipped bit in a page", () => flipBitNear("page 2;", fileEnding(".values"))],
    ["a lost value file", () => rmSync(fileEnding(".values"))],
    ["a value file cut short", () => truncateSync(fileEnding(".values"), 70_000)],
    ["a lost CURRENT", () => rmSync(path("state", "CURRENT"))],
    ["an empty CURRENT", () => truncateSync(path("state", "CURRENT"))],
    [
      "a lost manifest",
      () => rmSync(path("state", readFileSync(path("state", "CURRENT"), "utf8").trim())),
    ],
    ["a lost table", () => rmSync(fileEnding(".ldb"))],
    ["a table cut short", () => truncateSync(fileEnding(".ldb"), 70_000)],
  ])("%s", async (_, damage) => {
    await create({ inTables: true });
    damage();
    await expect(load()).rejects.toThrow(DamageError);
  });

  test("a batch that LevelDB dropped from the middle of its log", async () => {
    await create({ inTables: false });
    flipBitNear("row 1;", fileEnding(".log", "state.promoted"));
    await expect(load()).rejects.toThrow("records are missing or out of date");
  });
});

describe("damage after open is found by a read, and by an export", () => {
  const secondPage = Buffer.of(1, 0, 0, 0, 0, 0, 1);
  test.each<[string, (value: Buffer) => Buffer | undefined]>([
    ["a changed page", (value) => value.fill(0, 9, 10)],
    ["a lost page", () => undefined],
  ])("%s", async (_, spoil) => {
    await create({ inTables: true });
    const { backend, database, pages } = await load();
    const spoiled = spoil(database.get(secondPage)!);
    const batch = database.batch();
    if (spoiled === undefined) batch.delete(secondPage);
    else batch.put(secondPage, spoiled);
    await batch.commit();
    expect(() => backend.pages.peek(pages[1]!)).toThrow(DamageError);
    const copy = await levelHome(folder).stage();
    opened.push(copy);
    await expect(Backend.import(copy, backend.export())).rejects.toThrow(DamageError);
  });
});

test("an export holds the last flush, and imports as the same state", async () => {
  await create({ inTables: true });
  const { backend } = await load();
  backend.table("notes").set("label", "unflushed");
  const copy = await levelHome(folder).stage();
  expect(await Backend.import(copy, backend.export())).toEqual(checkpointAt(PAGES - 1));
  await Promise.all([copy.close(), backend.close()]);
  await levelHome(folder).promote();
  const { label, pages } = await load();
  expect([label, pages.length]).toEqual(["old", PAGES]);
});

describe("a crash while the state is replaced leaves the old one or the new one", () => {
  const promote = () => levelHome(folder).promote();
  test.each<[string, string, () => unknown]>([
    ["while staging", "old", () => rmSync(path("state.staged", "CURRENT"))],
    ["before the promotion", "old", () => {}],
    ["after the promotion", "new", promote],
    ["while the old one is removed", "new", () => promote().then(() => rmSync(fileEnding(".ldb")))],
    [
      "once it is removed",
      "new",
      () => promote().then(() => rmSync(path("state"), { recursive: true })),
    ],
    [
      "with a second one half staged",
      "new",
      async () => {
        await promote();
        cpSync(path("state"), path("state.staged"), { recursive: true });
      },
    ],
  ])("%s", async (_, expected, getThere) => {
    await create({ inTables: true });
    await stage("new");
    await getThere();
    expect((await load()).label).toBe(expected);
    expect(readdirSync(folder)).toEqual(["state"]);
  });
});
