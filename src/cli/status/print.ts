import prettyBytes from "pretty-bytes";
import type { Report, Row } from "./report.ts";

const columns: Readonly<Record<string, (row: Row) => string | number | undefined>> = {
  NAME: ({ name }) => name,
  ID: ({ id }) => id,
  ENDPOINT: ({ endpoint }) => endpoint,
  ROLE: ({ role }) => role,
  TERM: ({ term }) => term,
  REVISION: ({ revision }) => revision,
  LAG: ({ lag }) => lag,
  SIZE: ({ sizeBytes }) => (sizeBytes === undefined ? undefined : prettyBytes(sizeBytes)),
  ALARMS: ({ alarms }) => alarms.join(),
};

export function asTable({ healthy, members, problems }: Report): string {
  const padded = Object.entries(columns).map(([heading, cellOf]) => {
    const cells = [heading, ...members.map((row) => inert(`${cellOf(row) ?? ""}`) || "-")];
    const width = Math.max(...cells.map((cell) => cell.length));
    return cells.map((cell) => cell.padEnd(width));
  });
  const line = (row: number): string =>
    padded
      .map((cells) => cells[row])
      .join("  ")
      .trimEnd();
  return [
    ...(members.length > 0 ? [line(0), ...members.map((_, row) => line(row + 1)), ""] : []),
    healthy ? "The cluster is healthy." : "The cluster is unhealthy:",
    ...problems.map((problem) => `- ${inert(problem)}`),
  ].join("\n");
}

/** On one line, so that `--watch` gives JSON Lines. */
export function asJson(report: Report): string {
  return inert(JSON.stringify(report));
}

/** Spells out, as JSON would, whatever could steer a terminal or reorder a line. */
function inert(text: string): string {
  const escape = (unit: string): string => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`;
  return text.replace(/[\p{Cc}\p{Bidi_Control}\p{Zl}\p{Zp}]/gu, escape);
}
