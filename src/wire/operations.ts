// The requests that read and write keys. Every member decodes every write, so they are read in
// one pass, straight into the form that the store works with.
import { etcdError, malformed } from "./errors.ts";
import { rangeEnd } from "./keys.ts";
import type { Key, KeyRange } from "./keys.ts";
import { CompareResult, CompareTarget, SortOrder, SortTarget } from "./messages.ts";
import { BYTES, FieldReader, NO_BYTES, VARINT, tag } from "./protobuf.ts";

/** Keeps recursion off the end of the stack. `--max-txn-ops` bounds it sooner by default. */
export const MAX_TXN_DEPTH = 256;

export interface Range extends KeyRange {
  readonly kind: "range";
  readonly limit: number;
  readonly revision: number;
  readonly sortOrder: SortOrder;
  readonly sortTarget: SortTarget;
  readonly serializable: boolean;
  readonly keysOnly: boolean;
  readonly countOnly: boolean;
  readonly minModRevision: number;
  readonly maxModRevision: number;
  readonly minCreateRevision: number;
  readonly maxCreateRevision: number;
}

export interface Put {
  readonly kind: "put";
  readonly key: Key;
  readonly value: Buffer;
  readonly lease: bigint;
  readonly prevKv: boolean;
  readonly ignoreValue: boolean;
  readonly ignoreLease: boolean;
}

export interface DeleteRange extends KeyRange {
  readonly kind: "delete";
  readonly prevKv: boolean;
}

export interface Compare extends KeyRange {
  readonly result: CompareResult;
  readonly target: CompareTarget;
  /** Which of the request's operands was set. If it is not the target's, zero stands in. */
  readonly operandOf: CompareTarget | undefined;
  readonly operand: number | bigint | Buffer;
}

export interface Txn {
  readonly kind: "txn";
  readonly compares: readonly Compare[];
  readonly success: readonly Operation[];
  readonly failure: readonly Operation[];
}

export type Operation = Range | Put | DeleteRange | Txn;

type Mutable<T> = { -readonly [Field in keyof T]: T[Field] };

/** A range request with every option at its default. */
export function plainRange({ start, end }: KeyRange): Mutable<Range> {
  return {
    kind: "range",
    start,
    end,
    limit: 0,
    revision: 0,
    sortOrder: SortOrder.NONE,
    sortTarget: SortTarget.KEY,
    serializable: false,
    keysOnly: false,
    countOnly: false,
    minModRevision: 0,
    maxModRevision: 0,
    minCreateRevision: 0,
    maxCreateRevision: 0,
  };
}

const NO_KEY: KeyRange = { start: "", end: undefined };

function readRange(reader: FieldReader, end: number): Range {
  const range = plainRange(NO_KEY);
  while (reader.before(end)) {
    const field = reader.uint32();
    if (field === tag(1, BYTES)) range.start = reader.key();
    else if (field === tag(2, BYTES)) range.end = rangeEnd(reader.key());
    else if (field === tag(3, VARINT)) range.limit = reader.count();
    else if (field === tag(4, VARINT)) range.revision = reader.count();
    else if (field === tag(5, VARINT)) range.sortOrder = reader.int32();
    else if (field === tag(6, VARINT)) range.sortTarget = reader.int32();
    else if (field === tag(7, VARINT)) range.serializable = reader.bool();
    else if (field === tag(8, VARINT)) range.keysOnly = reader.bool();
    else if (field === tag(9, VARINT)) range.countOnly = reader.bool();
    else if (field === tag(10, VARINT)) range.minModRevision = reader.count();
    else if (field === tag(11, VARINT)) range.maxModRevision = reader.count();
    else if (field === tag(12, VARINT)) range.minCreateRevision = reader.count();
    else if (field === tag(13, VARINT)) range.maxCreateRevision = reader.count();
    else reader.skipType(field & 7);
  }
  return range;
}

function readPut(reader: FieldReader, end: number): Put {
  const put: Mutable<Put> = {
    kind: "put",
    key: "",
    value: NO_BYTES,
    lease: 0n,
    prevKv: false,
    ignoreValue: false,
    ignoreLease: false,
  };
  while (reader.before(end)) {
    const field = reader.uint32();
    if (field === tag(1, BYTES)) put.key = reader.key();
    else if (field === tag(2, BYTES)) put.value = reader.bytes();
    else if (field === tag(3, VARINT)) put.lease = reader.id();
    else if (field === tag(4, VARINT)) put.prevKv = reader.bool();
    else if (field === tag(5, VARINT)) put.ignoreValue = reader.bool();
    else if (field === tag(6, VARINT)) put.ignoreLease = reader.bool();
    else reader.skipType(field & 7);
  }
  return put;
}

function readDeleteRange(reader: FieldReader, end: number): DeleteRange {
  const remove: Mutable<DeleteRange> = { kind: "delete", start: "", end: undefined, prevKv: false };
  while (reader.before(end)) {
    const field = reader.uint32();
    if (field === tag(1, BYTES)) remove.start = reader.key();
    else if (field === tag(2, BYTES)) remove.end = rangeEnd(reader.key());
    else if (field === tag(3, VARINT)) remove.prevKv = reader.bool();
    else reader.skipType(field & 7);
  }
  return remove;
}

function readCompare(reader: FieldReader, end: number): Compare {
  const compare: Mutable<Compare> = {
    start: "",
    end: undefined,
    result: CompareResult.EQUAL,
    target: CompareTarget.VERSION,
    operandOf: undefined,
    operand: 0,
  };
  const setOperand = (target: CompareTarget, operand: Compare["operand"]): void => {
    compare.operandOf = target;
    compare.operand = operand;
  };
  while (reader.before(end)) {
    const field = reader.uint32();
    if (field === tag(1, VARINT)) compare.result = reader.int32();
    else if (field === tag(2, VARINT)) compare.target = reader.int32();
    else if (field === tag(3, BYTES)) compare.start = reader.key();
    else if (field === tag(4, VARINT)) setOperand(CompareTarget.VERSION, reader.count());
    else if (field === tag(5, VARINT)) setOperand(CompareTarget.CREATE, reader.count());
    else if (field === tag(6, VARINT)) setOperand(CompareTarget.MOD, reader.count());
    else if (field === tag(7, BYTES)) setOperand(CompareTarget.VALUE, reader.bytes());
    else if (field === tag(8, VARINT)) setOperand(CompareTarget.LEASE, reader.id());
    else if (field === tag(64, BYTES)) compare.end = rangeEnd(reader.key());
    else reader.skipType(field & 7);
  }
  return compare;
}

function readOperation(reader: FieldReader, end: number, depth: number): Operation {
  let operation: Operation | undefined;
  while (reader.before(end)) {
    const field = reader.uint32();
    if (field === tag(1, BYTES)) operation = readRange(reader, reader.limit());
    else if (field === tag(2, BYTES)) operation = readPut(reader, reader.limit());
    else if (field === tag(3, BYTES)) operation = readDeleteRange(reader, reader.limit());
    else if (field === tag(4, BYTES)) operation = readTxn(reader, reader.limit(), depth + 1);
    else reader.skipType(field & 7);
  }
  // An odd choice of error, but it is etcd's.
  if (operation === undefined) throw etcdError("keyNotFound");
  return operation;
}

function readTxn(reader: FieldReader, end: number, depth = 1): Txn {
  if (depth > MAX_TXN_DEPTH) throw etcdError("tooManyOps");
  const compares: Compare[] = [];
  const success: Operation[] = [];
  const failure: Operation[] = [];
  while (reader.before(end)) {
    const field = reader.uint32();
    if (field === tag(1, BYTES)) compares.push(readCompare(reader, reader.limit()));
    else if (field === tag(2, BYTES)) success.push(readOperation(reader, reader.limit(), depth));
    else if (field === tag(3, BYTES)) failure.push(readOperation(reader, reader.limit(), depth));
    else reader.skipType(field & 7);
  }
  return { kind: "txn", compares, success, failure };
}

function decoder<T>(read: (reader: FieldReader, end: number) => T): (bytes: Buffer) => T {
  return (bytes) => {
    try {
      return read(new FieldReader(bytes), bytes.length);
    } catch (error) {
      throw malformed(error);
    }
  };
}

export const decodeRange = decoder(readRange);
export const decodePut = decoder(readPut);
export const decodeDeleteRange = decoder(readDeleteRange);
export const decodeTxn = decoder(readTxn);

/** Whether any range, put or delete passes the test, in either branch and however deeply nested. */
export function someOperation(
  operation: Operation,
  test: (operation: Range | Put | DeleteRange) => boolean,
): boolean {
  if (operation.kind !== "txn") return test(operation);
  const some = (each: Operation): boolean => someOperation(each, test);
  return operation.success.some(some) || operation.failure.some(some);
}

export const isPut = ({ kind }: Operation): boolean => kind === "put";
