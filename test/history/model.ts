// What a single, faultless store would do.
import { covers, type Pair, type Step, type Txn } from "./history.ts";

/** The live keys at one revision, in order. */
export type Keys = readonly Pair[];

export interface Effect {
  readonly succeeded: boolean;
  readonly found: Keys[];
  readonly changes: Pair[];
}

/** Any changes that the request makes to `keys` are those of revision `next`. */
export function effectOf(request: Step | Txn, keys: Keys, next: number): Effect {
  const succeeded =
    request.kind !== "txn" || (find(keys, request.guard.key)?.mod ?? 0) === request.guard.mod;
  const steps = request.kind !== "txn" ? [request] : request[succeeded ? "success" : "failure"];
  const effect: Effect = { succeeded, found: [], changes: [] };
  for (const step of steps) {
    const found = keys.filter(({ key }) => covers(step, key));
    effect.found.push(found);
    if (step.kind === "get") continue;
    const changes =
      step.kind === "put"
        ? [versionAfter(found[0], step, next)]
        : found.map(({ key }) => deletion(key, next));
    effect.changes.push(...changes);
    keys = withChanges(keys, changes);
  }
  return effect;
}

export function withChanges(keys: Keys, changes: readonly Pair[]): Keys {
  return keys
    .filter(({ key }) => find(changes, key) === undefined)
    .concat(changes.filter(({ version }) => version > 0))
    .sort((a, b) => (a.key < b.key ? -1 : 1));
}

export const find = (keys: Keys, key: string) => keys.find((pair) => pair.key === key);

export function deletion(key: string, mod: number): Pair {
  return { key, value: "", create: 0, mod, version: 0, lease: 0 };
}

function versionAfter(old: Pair | undefined, put: Step & { kind: "put" }, mod: number): Pair {
  const { key, value, lease } = put;
  return { key, value, create: old?.create ?? mod, mod, version: (old?.version ?? 0) + 1, lease };
}

export function samePair(a: Pair | undefined, b: Pair | undefined): boolean {
  if (a === undefined || b === undefined) return a === b;
  const sameNumbers = a.mod === b.mod && a.create === b.create && a.version === b.version;
  return sameNumbers && a.key === b.key && a.value === b.value && a.lease === b.lease;
}

export const samePairs = (a: Keys, b: Keys | undefined) =>
  a.length === b?.length && a.every((pair, i) => samePair(pair, b[i]));
