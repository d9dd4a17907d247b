// One page without scripts: the failure, and who did what in the seconds around it.
import { type History, Violation, isUnknown } from "../history/history.ts";
import { markup } from "../support/markup.ts";

export interface Strike {
  readonly fault: string;
  readonly victim: string;
  readonly startMs: number;
  /** Unset until it has been undone. */
  endMs?: number;
  hadEffect?: boolean;
}

interface Bar {
  readonly lane: string;
  readonly startMs: number;
  readonly endMs: number | undefined;
  readonly style: "fault" | "answered" | "refused" | "unknown" | "blamed";
  readonly label: string;
  readonly details: unknown;
}

const BEFORE_MS = 12_000;
const AFTER_MS = 1500;
const PIXELS_PER_MS = 0.25;

const STYLES = markup`
  body { font: 14px system-ui; margin: 1.5rem }
  pre { white-space: pre-wrap; overflow-wrap: anywhere; background: #f4f4f4; padding: 1rem }
  main { overflow-x: scroll; direction: rtl }
  main section { direction: ltr; display: flex; height: 20px; border-top: 1px solid #eee;
    width: ${130 + (BEFORE_MS + AFTER_MS) * PIXELS_PER_MS}px }
  section b { position: sticky; left: 0; z-index: 1; width: 130px; background: white }
  section div { position: relative }
  section i { position: absolute; top: 2px; height: 16px; min-width: 3px; overflow: hidden;
    font: 11px/16px system-ui; white-space: nowrap }
  td { padding-right: 2em }
  .fault { background: #d9c2f0 } .answered { background: #8fd19e } .refused { background: #ccc }
  .unknown { background: #ffd27f } .blamed { background: #f55; outline: 2px solid #f55 }`;

export function drawTimeline(history: History, strikes: readonly Strike[], failure: Error): string {
  const evidence = failure instanceof Violation ? failure.evidence : [];
  const bars = barsOf(history, strikes, evidence);
  const lastMs = bars.reduce((last, { startMs }) => Math.max(last, startMs), 0);
  const toMs = (evidence.map(timeOf).find((ms) => ms !== undefined) ?? lastMs) + AFTER_MS;
  const fromMs = toMs - AFTER_MS - BEFORE_MS;
  const shown = bars.filter(({ startMs, endMs = toMs }) => startMs <= toMs && endMs >= fromMs);

  const x = (ms: number) =>
    Math.round((Math.min(Math.max(ms, fromMs), toMs) - fromMs) * PIXELS_PER_MS);
  const draw = ({ startMs, endMs = toMs, style, label, details }: Bar) =>
    markup`<i class="${style}" style="left:${x(startMs)}px;width:${x(endMs) - x(startMs)}px"
      title="${JSON.stringify(details)}">${label}</i>`;
  const ticks = [];
  for (let ms = Math.ceil(fromMs / 1000) * 1000; ms < toMs - 200; ms += 1000) {
    ticks.push(markup`<i style="left:${x(ms)}px">| ${ms / 1000} s</i>`);
  }
  const lanes = [...new Set(shown.map(({ lane }) => lane))].map((lane) => {
    const own = shown.filter((bar) => bar.lane === lane);
    return markup`<section><b>${lane}</b><div>${own.map(draw)}</div></section>`;
  });
  const rows = strikes.map(
    ({ fault, victim, startMs, endMs }) =>
      markup`<tr><td>${seconds(startMs)}<td>${seconds(endMs)}<td>${fault}<td>${victim}`,
  );
  return markup`<!doctype html>
<html lang="en"><meta charset="utf-8"><title>A chaos run failed</title><style>${STYLES}</style>
<h1>A chaos run failed</h1><pre>${failure.message}</pre>
<h2>Around the failure</h2>
<p><span class="fault">fault</span> <span class="answered">answered</span>
<span class="refused">refused</span> <span class="unknown">outcome unknown</span>
<span class="blamed">named above</span> Point at a bar for details. history.json has the whole run.
<main><section><b>time</b><div>${ticks}</div></section>${lanes}</main>
<h2>All faults</h2><table><tr><td>from<td>to<td>fault<td>victim${rows}</table></html>
`.text;
}

function barsOf(history: History, strikes: readonly Strike[], evidence: readonly unknown[]): Bar[] {
  const faults = strikes.map((strike, position): Bar => ({
    // No more than two overlap.
    lane: position % 2 === 0 ? "faults" : "more faults",
    startMs: strike.startMs,
    endMs: strike.endMs,
    style: "fault",
    label: `${strike.fault} ${strike.victim}`,
    details: strike,
  }));
  const byClient = history.operations.toSorted((a, b) => a.client - b.client);
  const operations = byClient.map((operation): Bar => {
    const { client, member, request, reply, startMs, endMs } = operation;
    const outcome = reply ? "answered" : isUnknown(operation) ? "unknown" : "refused";
    return {
      lane: client < 0 ? "final checks" : `client ${client}`,
      startMs,
      endMs,
      style: evidence.includes(operation) ? "blamed" : outcome,
      label: `${request.kind} via ${member}`,
      details: operation,
    };
  });
  const deliveries = history.watches.flatMap(({ deliveries, ...watch }) =>
    deliveries.map((delivery): Bar => ({
      lane: `watches: ${watch.member}`,
      startMs: delivery.atMs,
      endMs: delivery.atMs,
      style: evidence.includes(delivery) ? "blamed" : "answered",
      label: "",
      details: { ...watch, ...delivery },
    })),
  );
  return [...faults, ...operations, ...deliveries];
}

function timeOf(evidence: unknown): number | undefined {
  const { endMs, atMs, seenAtMs } = Object(evidence);
  return [endMs, atMs, seenAtMs].find(Number.isFinite);
}

const seconds = (ms: number | undefined) => (ms === undefined ? "" : `${(ms / 1000).toFixed(2)} s`);
