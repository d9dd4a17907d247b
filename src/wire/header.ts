import { borrowBuffer } from "../base/large-buffers.ts";
import { FieldWriter, countSize, idSize, nestedSize } from "./protobuf.ts";

export interface ResponseHeaderFields {
  readonly clusterId: bigint;
  readonly memberId: bigint;
  readonly revision: number;
  readonly raftTerm: number;
}

/** Makes the `ResponseHeader` of one member's responses. */
export class Headers {
  readonly #clusterId: bigint;
  readonly #memberId: bigint;
  readonly #term: () => number;
  readonly #encodedIds: Buffer;

  constructor(clusterId: bigint, memberId: bigint, term: () => number) {
    this.#clusterId = clusterId;
    this.#memberId = memberId;
    this.#term = term;
    const writer = new FieldWriter(Buffer.alloc(idSize(clusterId) + idSize(memberId)));
    this.#encodedIds = writer.id(1, clusterId).id(2, memberId).buffer;
  }

  /** For the general codecs. */
  at(revision: number): ResponseHeaderFields {
    return {
      clusterId: this.#clusterId,
      memberId: this.#memberId,
      revision,
      raftTerm: this.#term(),
    };
  }

  /** Allocates a response and writes its header. Exactly `bodySize` bytes are left to write. */
  begin(revision: number, bodySize: number): FieldWriter {
    const term = this.#term();
    const size = this.#encodedIds.length + countSize(revision) + countSize(term);
    const writer = new FieldWriter(borrowBuffer(nestedSize(size) + bodySize));
    return writer.nested(1, size).raw(this.#encodedIds).count(3, revision).count(4, term);
  }
}
