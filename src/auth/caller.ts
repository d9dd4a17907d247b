/** Who is asking: a user, a client that has not said, or the member itself on an errand of its own. */
export type Caller = Identity | "nobody" | "member";

export interface Identity {
  readonly name: string;
  /** The auth revision at which the password was checked. A certificate has none. */
  readonly loginRevision: number | undefined;
}

export interface Login extends Identity {
  readonly loginRevision: number;
}
