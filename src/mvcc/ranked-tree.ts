import type { Key } from "../wire/keys.ts";

class Leaf<Value> {
  parent: Branch<Value> | undefined;
  count = 0;
  keys: Key[] = [];
  values: Value[] = [];
  weights: (0 | 1)[] = [];
  previous: Leaf<Value> | undefined;
  next: Leaf<Value> | undefined;
}

class Branch<Value> {
  parent: Branch<Value> | undefined;
  count = 0;
  /** `keys[i]` divides child `i` from child `i + 1`, to which it belongs. */
  keys: Key[] = [];
  children: Node<Value>[] = [];
}

type Node<Value> = Leaf<Value> | Branch<Value>;

/** The number of keys below `key`. The hottest loop in the store, so it takes no callback. */
function positionIn(keys: readonly Key[], key: Key): number {
  let low = 0;
  for (let high = keys.length; low < high;) {
    const middle = (low + high) >>> 1;
    if (keys[middle]! < key) low = middle + 1;
    else high = middle;
  }
  return low;
}

/**
 * A B+ tree whose nodes know how many counted keys they hold, so that counting any range costs a
 * logarithm. A key that is not counted is still there: that is how a deleted key keeps its past.
 */
export class RankedTree<Value> {
  readonly #fanOut: number;
  #root: Node<Value> = new Leaf();
  // Where the last search ended. A write looks its key up first, and then finds it here.
  #soughtKey: Key | undefined;
  #leaf = new Leaf<Value>();
  #position = 0;

  constructor(fanOut = 64) {
    this.#fanOut = fanOut;
  }

  get count(): number {
    return this.#root.count;
  }

  get(key: Key): Value | undefined {
    return this.#seek(key) ? this.#leaf.values[this.#position] : undefined;
  }

  set(key: Key, value: Value, isCounted: boolean): void {
    const exists = this.#seek(key);
    const leaf = this.#leaf;
    const position = this.#position;
    const weight = isCounted ? 1 : 0;
    addToCounts(leaf, weight - (exists ? leaf.weights[position]! : 0));
    if (exists) {
      leaf.values[position] = value;
      leaf.weights[position] = weight;
      return;
    }
    leaf.keys.splice(position, 0, key);
    leaf.values.splice(position, 0, value);
    leaf.weights.splice(position, 0, weight);
    if (leaf.keys.length > this.#fanOut) this.#splitLeaf(leaf);
  }

  /** Nodes go only when they are empty, which keeps the tree no deeper than it ever had to be. */
  delete(key: Key): void {
    if (!this.#seek(key)) return;
    const leaf = this.#leaf;
    addToCounts(leaf, -leaf.weights[this.#position]!);
    for (const list of [leaf.keys, leaf.values, leaf.weights]) list.splice(this.#position, 1);
    this.#soughtKey = undefined;
    if (leaf.keys.length > 0) return;
    if (leaf.previous !== undefined) leaf.previous.next = leaf.next;
    if (leaf.next !== undefined) leaf.next.previous = leaf.previous;
    this.#remove(leaf);
  }

  /** The number of counted keys below `key`. */
  rank(key: Key): number {
    this.#seek(key);
    let rank = 0;
    for (let i = 0; i < this.#position; i++) rank += this.#leaf.weights[i]!;
    for (let node: Node<Value> = this.#leaf; node.parent !== undefined; node = node.parent) {
      for (const sibling of node.parent.children) {
        if (sibling === node) break;
        rank += sibling.count;
      }
    }
    return rank;
  }

  /** The first `limit` values from `start` up to but excluding `end`. */
  first(start: Key, end: Key, limit: number, countedOnly: boolean): Value[] {
    const found: Value[] = [];
    this.#seek(start);
    let from = this.#position;
    for (let leaf: Leaf<Value> | undefined = this.#leaf; leaf; leaf = leaf.next, from = 0) {
      const { keys, values, weights } = leaf;
      const isLast = keys.length > 0 && keys[keys.length - 1]! >= end;
      const to = isLast ? positionIn(keys, end) : keys.length;
      for (let i = countedOnly && leaf.count === 0 ? to : from; i < to; i++) {
        if ((!countedOnly || weights[i] === 1) && found.push(values[i]!) === limit) return found;
      }
      if (isLast) break;
    }
    return found;
  }

  /** Like `first`, but from the other end and in descending order. */
  last(start: Key, end: Key, limit: number, countedOnly: boolean): Value[] {
    const found: Value[] = [];
    this.#seek(end);
    let to = this.#position;
    for (
      let leaf: Leaf<Value> | undefined = this.#leaf;
      leaf;
      leaf = leaf.previous, to = Infinity
    ) {
      const { keys, values, weights } = leaf;
      const isLast = keys.length > 0 && keys[0]! < start;
      const from = isLast ? positionIn(keys, start) : 0;
      for (let i = Math.min(to, keys.length) - 1; i >= from; i--) {
        if ((!countedOnly || weights[i] === 1) && found.push(values[i]!) === limit) return found;
      }
      if (isLast) break;
    }
    return found;
  }

  /** Finds where `key` is or would go, and tells whether it is there. */
  #seek(key: Key): boolean {
    if (key !== this.#soughtKey) {
      // Keys often come in order, and are then in the same leaf as the last.
      const { keys } = this.#leaf;
      const isNear = keys.length > 0 && key >= keys[0]! && key <= keys[keys.length - 1]!;
      let node = isNear ? this.#leaf : this.#root;
      while (node instanceof Branch) {
        const position = positionIn(node.keys, key);
        node = node.children[node.keys[position] === key ? position + 1 : position]!;
      }
      this.#soughtKey = key;
      this.#leaf = node;
      this.#position = positionIn(node.keys, key);
    }
    return this.#leaf.keys[this.#position] === key;
  }

  #splitLeaf(left: Leaf<Value>): void {
    const half = left.keys.length >>> 1;
    const right = new Leaf<Value>();
    right.keys = left.keys.splice(half);
    right.values = left.values.splice(half);
    right.weights = left.weights.splice(half);
    for (const weight of right.weights) right.count += weight;
    right.previous = left;
    right.next = left.next;
    if (left.next !== undefined) left.next.previous = right;
    left.next = right;
    this.#soughtKey = undefined;
    this.#addSibling(left, right.keys[0]!, right);
  }

  #splitBranch(left: Branch<Value>): void {
    const half = left.children.length >>> 1;
    const right = new Branch<Value>();
    right.children = left.children.splice(half);
    right.keys = left.keys.splice(half);
    for (const child of right.children) {
      child.parent = right;
      right.count += child.count;
    }
    this.#addSibling(left, left.keys.pop()!, right);
  }

  #addSibling(left: Node<Value>, divider: Key, right: Node<Value>): void {
    if (left.parent === undefined) {
      const root = new Branch<Value>();
      root.children.push(left);
      root.count = left.count;
      this.#root = left.parent = root;
    }
    const parent = (right.parent = left.parent);
    left.count -= right.count;
    const position = parent.children.indexOf(left);
    parent.keys.splice(position, 0, divider);
    parent.children.splice(position + 1, 0, right);
    if (parent.children.length > this.#fanOut) this.#splitBranch(parent);
  }

  #remove(node: Node<Value>): void {
    const parent = node.parent;
    if (parent === undefined) {
      this.#root = new Leaf();
      return;
    }
    const position = parent.children.indexOf(node);
    parent.children.splice(position, 1);
    parent.keys.splice(Math.max(0, position - 1), 1);
    if (parent.children.length === 0) this.#remove(parent);
  }
}

function addToCounts<Value>(leaf: Leaf<Value>, change: number): void {
  if (change === 0) return;
  for (let node: Node<Value> | undefined = leaf; node; node = node.parent) node.count += change;
}
