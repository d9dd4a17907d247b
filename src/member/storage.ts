// Opens what a member has on disk, or makes it on the first boot.
import { DamageError } from "../backend/database.ts";
import { OperatorError } from "../base/operator-error.ts";
import { randomId } from "../base/random.ts";
import { seatOf, toConfiguration, toRoster } from "../membership/roster.ts";
import type { Checkpoint, Entry, StoredLog } from "../raft/types.ts";
import { HOW_TO_REPLACE } from "../wal/damage.ts";
import { Wal } from "../wal/wal.ts";
import type { Identity, OpenedWal } from "../wal/wal.ts";
import { NO_BYTES } from "../wire/protobuf.ts";
import type { Environment, Sizes } from "./environment.ts";
import { State } from "./state.ts";

const MISSING = new DamageError("it is missing");

/** The part of the environment that is on disk. */
export type Disk = Pick<Environment, "walFolder" | "stateHome" | "logger" | "random">;

/** Who a new member is, and where its log begins. */
export interface Birth {
  readonly identity: Omit<Identity, "incarnation">;
  readonly base: Checkpoint;
}

/** `firstBoot` is asked only if there is no log yet. */
export async function openLog(
  disk: Disk,
  sizes: Sizes,
  firstBoot: () => Promise<Birth>,
): Promise<OpenedWal> {
  const opened = await Wal.open(disk.walFolder, disk.logger, sizes.wal);
  if (opened !== undefined) return opened;
  await refuseOrphanedState(disk, sizes);
  return createStorage(disk, sizes, await firstBoot());
}

/** The log comes last: until it exists, nothing does. `fill` may give the state some content. */
export async function createStorage(
  disk: Disk,
  sizes: Sizes,
  { identity, base }: Birth,
  fill?: (state: State) => Promise<void>,
): Promise<OpenedWal> {
  const state = new State(await disk.stateHome.stage(), sizes, () => 0);
  try {
    await fill?.(state);
    await state.backend.flush(base);
  } finally {
    await state.backend.close();
  }
  await disk.stateHome.promote();
  const incarnation = randomId(disk.random);
  return Wal.create(disk.walFolder, disk.logger, { ...identity, incarnation }, base, sizes.wal);
}

/** Damage is returned, not thrown: the member starts all the same, and repairs itself. */
export async function loadState(
  disk: Disk,
  sizes: Sizes,
  leaseTime: () => number,
  logBaseIndex: number,
): Promise<State | DamageError> {
  let state: State | undefined;
  try {
    const database = await disk.stateHome.open();
    if (database === undefined) return MISSING;
    state = new State(database, sizes, leaseTime);
    await state.load();
    if (state.backend.durable.index >= logBaseIndex) return state;
    throw new DamageError("it ends before the log begins");
  } catch (error) {
    await state?.backend.close();
    if (error instanceof DamageError) return error;
    throw error;
  }
}

async function refuseOrphanedState(disk: Disk, sizes: Sizes): Promise<void> {
  const state = await loadState(disk, sizes, () => 0, 0);
  if (state === MISSING) return;
  if (state instanceof State) {
    await state.backend.close();
    // A first boot was cut short.
    if (state.backend.durable.index === 0) return;
  }
  throw new OperatorError(
    `${disk.walFolder.path} is missing or empty, but ${disk.stateHome.path} holds data; put the ` +
      `log back, or ${HOW_TO_REPLACE}`,
  );
}

/** Makes this member the only one, for when a majority is lost for good. Every entry is kept. */
export async function forceNewCluster(
  { wal, stored }: OpenedWal,
  applied: Checkpoint,
): Promise<StoredLog> {
  const { memberId } = wal.identity;
  const { ballot } = stored;
  // A crash during a snapshot install can leave the state ahead of the log.
  const held =
    applied.index === stored.base.index
      ? stored.base
      : stored.entries[applied.index - stored.base.index - 1];
  const restartAt = held?.term === applied.term ? undefined : applied;
  const { base, entries } = restartAt === undefined ? stored : { base: restartAt, entries: [] };
  const configurations = [base, ...entries].flatMap(({ configuration }) => configuration ?? []);
  const roster = toRoster(configurations.at(-1) ?? base.configuration);
  const seat = seatOf(roster, memberId);
  if (seat === undefined) throw new OperatorError("--force-new-cluster: this member was removed");
  const others = roster.seats.filter((each) => each !== seat).map(({ id }) => id);
  if (others.length === 0) return stored;
  const seats = [{ ...seat, isLearner: false }];
  const entry: Entry = {
    index: base.index + entries.length + 1,
    term: Math.max(ballot.term, applied.term) + 1,
    data: NO_BYTES,
    configuration: toConfiguration({ seats, removed: [...roster.removed, ...others] }),
  };
  const forced = { ballot: { term: entry.term, votedFor: memberId }, commitIndex: entry.index };
  await wal.write({ ...forced, restartAt, entries: [entry] });
  return { ...forced, base, entries: [...entries, entry] };
}
