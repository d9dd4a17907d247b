import type { Append } from "../raft/messages.ts";
import type { Raft } from "../raft/raft.ts";

/**
 * What a follower takes of an append while too much waits to be applied. To the leader this looks
 * like a lossy link, so it slows down. One that knows of fewer commits than we do is spared: our
 * repair may be waiting for it to commit them again.
 */
export function throttled(append: Append, raft: Raft): Append {
  // Until the term has a commit, a pledge is no sign that the leader can do without us.
  const known = Math.max(append.commitIndex, raft.committedInTerm ? append.pledgedIndex : 0);
  return known >= raft.commitIndex ? { ...append, entries: [] } : append;
}
