/** A problem that only the operator can fix. Its message is one line with the cause and the fix. */
export class OperatorError extends Error {
  override readonly name: string = "OperatorError";
}
