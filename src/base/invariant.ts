/** A broken rule of the program itself. It ends the process: no handler may catch it and go on. */
export class InvariantError extends Error {
  override readonly name = "InvariantError";
}

export function invariant(holds: boolean, rule: string): asserts holds {
  if (!holds) throw new InvariantError(rule);
}

/** Ends a `switch` over a union, so that a forgotten case fails to compile. */
export function unreachable(value: never): never {
  throw new InvariantError(`unhandled case: ${String(value)}`);
}
