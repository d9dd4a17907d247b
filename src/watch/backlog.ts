import type { Version } from "../mvcc/version.ts";
import type { Outlet, Watcher } from "./watcher.ts";

/**
 * The watchers that are behind, in a queue for each outlet. Those of a full outlet are the victims,
 * and cost nothing until it drains. The others are unsynced, and take turns.
 */
export class Backlog {
  size = 0;

  readonly #queues = new Map<Outlet, Set<Watcher<Version>>>();
  /** Outlets that have a queue and were not full when last seen, in the order of their turns. */
  readonly #turns = new Set<Outlet>();

  get hasTurns(): boolean {
    return this.#turns.size > 0;
  }

  has(watcher: Watcher<Version>): boolean {
    return this.#queues.get(watcher.outlet)?.has(watcher) ?? false;
  }

  /** Puts the watcher, and its outlet, last in turn. */
  push(watcher: Watcher<Version>): void {
    const { outlet } = watcher;
    let queue = this.#queues.get(outlet);
    if (queue === undefined) this.#queues.set(outlet, (queue = new Set()));
    if (!queue.delete(watcher)) this.size++;
    queue.add(watcher);
    this.#turns.delete(outlet);
    this.resume(outlet);
  }

  delete(watcher: Watcher<Version>): void {
    const queue = this.#queues.get(watcher.outlet);
    if (queue?.delete(watcher) !== true) return;
    this.size--;
    if (queue.size > 0) return;
    this.#queues.delete(watcher.outlet);
    this.#turns.delete(watcher.outlet);
  }

  resume(outlet: Outlet): void {
    if (!outlet.isFull && this.#queues.has(outlet)) this.#turns.add(outlet);
  }

  /** In the order of their turns. */
  unsynced(): Watcher<Version>[] {
    const watchers: Watcher<Version>[] = [];
    for (const outlet of this.#turns) {
      if (outlet.isFull) this.#turns.delete(outlet);
      else for (const watcher of this.#queues.get(outlet) ?? []) watchers.push(watcher);
    }
    return watchers;
  }
}
