// The package's own declarations import without file extensions, which `nodenext` cannot resolve.
declare module "@flatten-js/interval-tree" {
  /** Both ends are included. */
  export class Interval {
    constructor(low: string, high: string);
  }

  export class IntervalTree<Value> {
    insert(interval: Interval, value: Value): void;
    remove(interval: Interval): void;
    search(interval: Interval): Value[];
  }
}
