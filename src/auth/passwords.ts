// bcrypt is slow on purpose, and runs on the same pool of threads as the log's syncs. So only a
// few hashes run at once, and a password that was right before is recognised without one.
import { createHmac, randomBytes, timingSafeEqual } from "node:crypto";
import { availableParallelism } from "node:os";
import pLimit from "p-limit";
import QuickLRU from "quick-lru";
import { ownCopy } from "../base/bytes.ts";
import { Code, EtcdError, etcdError } from "../wire/errors.ts";

/** Past this many waiting for their turn, logins are refused. */
export const MAX_WAITING_HASHES = 512;
/** The executable gives the pool 8 threads. One core is left to the event loop. */
const CONCURRENT_HASHES = Math.max(1, Math.min(3, availableParallelism() - 1));
const REMEMBERED_PASSWORDS = 10_000;
/** bcrypt ignores the rest. */
const MAX_PASSWORD_BYTES = 72;

export const isBcryptHash = (text: string): boolean =>
  /^\$2[aby]\$(0[4-9]|[12]\d|3[01])\$[./A-Za-z\d]{53}$/.test(text);

export class Passwords {
  readonly #cost: number;
  readonly #inTurn = pLimit(CONCURRENT_HASHES);
  /** For each hash, a fingerprint of its password, under a key that never leaves this process. */
  readonly #known = new QuickLRU<string, Buffer>({ maxSize: REMEMBERED_PASSWORDS });
  readonly #fingerprintKey = randomBytes(32);

  constructor(cost: number) {
    this.#cost = cost;
  }

  async hash(password: string): Promise<string> {
    if (Buffer.byteLength(password) > MAX_PASSWORD_BYTES) {
      throw new EtcdError(Code.Unknown, "bcrypt: password length exceeds 72 bytes");
    }
    this.#checkRoom();
    return this.#inTurn(async () => {
      const { default: bcrypt } = await import("bcrypt");
      return bcrypt.hash(password, bcrypt.genSaltSync(this.#cost, "a"));
    });
  }

  async matches(password: string, hash: string): Promise<boolean> {
    if (!isBcryptHash(hash)) return false;
    // This comes first. Otherwise, with the queue full, guesses could be tested without bcrypt.
    this.#checkRoom();
    const bytes = ownCopy(Buffer.from(password).subarray(0, MAX_PASSWORD_BYTES));
    const fingerprint = createHmac("sha256", this.#fingerprintKey)
      .update(hash)
      .update(bytes)
      .digest();
    if (this.#isKnown(hash, fingerprint)) return true;
    return this.#inTurn(async () => {
      // When a crowd logs in as one user, the first does the work for all.
      if (this.#isKnown(hash, fingerprint)) return true;
      const { default: bcrypt } = await import("bcrypt");
      // The library knows version y, which is the same algorithm, only as b.
      const isRight = await bcrypt.compare(bytes, hash.replace("$2y$", "$2b$"));
      if (isRight) this.#known.set(hash, fingerprint);
      return isRight;
    });
  }

  #isKnown(hash: string, fingerprint: Buffer): boolean {
    const known = this.#known.get(hash);
    return known !== undefined && timingSafeEqual(known, fingerprint);
  }

  #checkRoom(): void {
    if (this.#inTurn.pendingCount >= MAX_WAITING_HASHES) throw etcdError("tooManyRequests");
  }
}
