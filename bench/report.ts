// Results as a Markdown table, and ratios as a chart.
import { markup } from "../test/support/markup.ts";
import type { Sample } from "./measure.ts";

export interface Ratio {
  readonly name: string;
  /** Above 1, quorate is better. */
  readonly ratio: number;
}

export interface Row extends Ratio {
  readonly quorate: Sample;
  readonly etcd: Sample;
}

export function rowOf(name: string, quorate: Sample, etcd: Sample): Row {
  const ratio = quorate.unit.endsWith("/s")
    ? quorate.value / etcd.value
    : etcd.value / quorate.value;
  return { name, quorate, etcd, ratio };
}

const WIDTHS = [31, 8, 9, 9, 8, 23, 10];
const TITLES = [
  "workload",
  "unit",
  "quorate",
  "etcd",
  "better",
  "CPU µs per operation",
  "CPU better",
];
const NAMING_COLUMNS = 2;

function lineOf(cells: readonly string[]): string {
  const padded = cells.map((cell, at) =>
    at < NAMING_COLUMNS ? cell.padEnd(WIDTHS[at]!) : cell.padStart(WIDTHS[at]!),
  );
  return `| ${padded.join(" | ")} |`;
}

export const TABLE_HEAD = [
  lineOf(TITLES),
  lineOf(WIDTHS.map((width, at) => (at < NAMING_COLUMNS ? "-" : ":").padStart(width, "-"))),
].join("\n");

const figure = (value: number): string =>
  value.toLocaleString("en", { maximumSignificantDigits: 3 });
const factor = (ratio: number): string => `${ratio.toFixed(ratio < 10 ? 2 : 0)}x`;

export function tableLine({ name, quorate, etcd, ratio }: Row): string {
  const [ours, theirs] = [quorate.cpuMicros, etcd.cpuMicros];
  const cpu =
    ours && theirs ? [`${figure(ours)} / ${figure(theirs)}`, factor(theirs / ours)] : ["", ""];
  const values = [quorate.value, etcd.value].map(figure);
  return lineOf([name, quorate.unit, ...values, factor(ratio), ...cpu]);
}

/** From any table that starts with our first five columns, split by bars or by spaces. */
export function readRatios(table: string): Ratio[] {
  return table.split("\n").flatMap((line) => {
    const cells = line.includes("|") ? line.split("|").slice(1) : line.trim().split(/\s+/);
    const [name = "", , ours = "", , better = ""] = cells.map((cell) => cell.trim());
    const isRow = /^[\d,.]+$/.test(ours) && /^[\d.]+x$/.test(better) && parseFloat(better) > 0;
    return isRow ? [{ name, ratio: parseFloat(better) }] : [];
  });
}

const CHART = { width: 820, left: 270, right: 760, top: 56, rowHeight: 18 };

/** Bars grow from 1 on a log scale: to the right where quorate wins, to the left where etcd does. */
export function drawChart(ratios: readonly Ratio[]): string {
  const { width, left, right, top, rowHeight } = CHART;
  const powers = ratios.map(({ ratio }) => Math.log2(ratio));
  const [low, high] = [Math.floor(Math.min(-1, ...powers)), Math.ceil(Math.max(1, ...powers))];
  const x = (power: number): number =>
    Math.round(left + ((power - low) / (high - low)) * (right - left));
  const bottom = top + ratios.length * rowHeight;
  const grid = Array.from({ length: high - low + 1 }, (_, step) => {
    const [power, at] = [low + step, x(low + step)];
    return markup`<path d="M${at} ${top - 4}V${bottom}" stroke="${power === 0 ? "#333" : "#e3e3e3"}"/>
<text x="${at}" y="${top - 10}" text-anchor="middle">${power < 0 ? `1/${2 ** -power}` : 2 ** power}</text>`;
  });
  const bars = ratios.map(({ name, ratio }, position) => {
    const y = top + position * rowHeight;
    const [from, to] = [x(Math.min(0, Math.log2(ratio))), x(Math.max(0, Math.log2(ratio)))];
    return markup`<text x="${left - 12}" y="${y + 12}" text-anchor="end">${name}</text>
<rect x="${from}" y="${y + 2}" width="${to - from}" height="12" fill="${ratio < 1 ? "#d9731a" : "#2a6fb0"}"/>
<text x="${to + 5}" y="${y + 12}">${factor(ratio)}</text>`;
  });
  const title = "Times better than etcd, on a log scale. Left of 1, etcd wins.";
  return markup`<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 ${width} ${bottom + 12}" width="${width}" font-family="sans-serif" font-size="12" fill="#222" role="img">
<title>${title}</title>
<rect width="100%" height="100%" fill="white"/>
<text x="${left}" y="20" font-weight="bold">${title}</text>
${grid}
${bars}
</svg>
`.text;
}
