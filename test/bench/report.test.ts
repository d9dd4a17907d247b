import { expect, test } from "vitest";
import { TABLE_HEAD, drawChart, readRatios, rowOf, tableLine } from "../../bench/report.ts";

const sample = (value: number, unit: string) => ({ value, unit, cpuMicros: 50 });

test("a higher rate is better and so is a lower time, and the table reads back", () => {
  const rows = [
    rowOf("kv/put", sample(30_000, "ops/s"), sample(10_000, "ops/s")),
    rowOf("operations/backup", sample(400, "ms"), sample(100, "ms")),
  ];
  expect(readRatios([TABLE_HEAD, ...rows.map(tableLine)].join("\r\n"))).toEqual([
    { name: "kv/put", ratio: 3 },
    { name: "operations/backup", ratio: 0.25 },
  ]);
});

test("a table that is laid out with spaces gives its rows, and nothing else", () => {
  const table = `workload unit product etcd better target p99 ms
put      puts/s   20000   8000   2.50x   2x  3.0 / 9.0

put 2.50x; get 1.00x < 3.5x; list 2.00x`;
  expect(readRatios(table)).toEqual([{ name: "put", ratio: 2.5 }]);
});

test("a loss is drawn as far to the left as an equal win to the right, and names stay text", () => {
  const chart = drawChart([
    { name: "<win>", ratio: 4 },
    { name: "loss", ratio: 0.25 },
  ]);
  const [win, loss] = [...chart.matchAll(/<rect x="(\d+)" y="\d+" width="(\d+)"/g)].map(
    ([, x, width]) => ({ x: Number(x), width: Number(width) }),
  );
  expect(win!.width).toBeGreaterThan(0);
  expect(loss).toEqual({ x: win!.x - win!.width, width: win!.width });
  expect(chart).not.toContain("<win>");
});
