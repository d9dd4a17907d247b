// Writes an encoded response as etcd's gateway would: proto names, 64-bit integers as strings,
// bytes as base64, enums by name, defaults left out. A library would build the whole message
// first, and a large range would then stall the heartbeats or outgrow the longest string.
import { ScalarType } from "@bufbuild/protobuf";
import type { DescField, DescMessage } from "@bufbuild/protobuf";
import { BinaryReader, WireType } from "@bufbuild/protobuf/wire";
import { InvariantError } from "../../base/invariant.ts";
import type { Work } from "../../base/work.ts";

const SLICE_LENGTH = 256 * 1024;
const defaults = new Set(['""', '"0"', "0", "false"]);

/** Returns the text in parts. Items of a repeated field must be adjacent, as encoders put them. */
export function* toJson(
  type: DescMessage,
  message: Buffer,
  [before, after]: readonly [string, string],
): Work<Buffer[]> {
  const output: Output = { parts: [], text: before };
  yield* writeMessage(type, new BinaryReader(message), message.length, output);
  return [...output.parts, Buffer.from(output.text + after)];
}

interface Output {
  readonly parts: Buffer[];
  /** What follows the parts. */
  text: string;
}

function* writeMessage(
  { fields }: DescMessage,
  reader: BinaryReader,
  end: number,
  output: Output,
): Work<void> {
  let last: DescField | undefined;
  const begin = (field: DescField): string => {
    if (field === last) return ",";
    const separator = last === undefined ? "" : `${listEnd(last)},`;
    last = field;
    return `${separator}"${field.name}":${field.fieldKind === "list" ? "[" : ""}`;
  };
  output.text += "{";
  while (reader.pos < end) {
    const [number, wireType] = reader.tag();
    const field = fields.find((candidate) => candidate.number === number);
    if (field === undefined) {
      reader.skip(wireType);
    } else if (field.message !== undefined) {
      output.text += begin(field);
      yield* writeMessage(field.message, reader, reader.uint32() + reader.pos, output);
    } else if (
      field.fieldKind === "list" &&
      field.packed &&
      wireType === WireType.LengthDelimited
    ) {
      const packedEnd = reader.uint32() + reader.pos;
      while (reader.pos < packedEnd) output.text += begin(field) + readValue(field, reader);
    } else {
      const value = readValue(field, reader);
      if (!isLeftOut(field, value)) output.text += begin(field) + value;
    }
  }
  output.text += `${listEnd(last)}}`;
  if (output.text.length >= SLICE_LENGTH) {
    output.parts.push(Buffer.from(output.text));
    output.text = "";
    yield;
  }
}

function listEnd(field: DescField | undefined): string {
  return field?.fieldKind === "list" ? "]" : "";
}

function isLeftOut(field: DescField, value: string): boolean {
  if (field.fieldKind === "list" || field.oneof !== undefined) return false;
  if (field.enum !== undefined) return value === `"${field.enum.value[0]?.name}"`;
  return field.scalar === ScalarType.STRING
    ? value === '""'
    : value.length < 6 && defaults.has(value);
}

function readValue(field: DescField, reader: BinaryReader): string {
  if (field.enum !== undefined) {
    const number = reader.int32();
    return JSON.stringify(field.enum.value[number]?.name ?? number);
  }
  switch (field.scalar) {
    case ScalarType.BYTES:
      return `"${(reader.bytes() as Buffer).toString("base64")}"`;
    case ScalarType.STRING:
      return JSON.stringify(reader.string());
    case ScalarType.INT64:
      return `"${reader.int64()}"`;
    case ScalarType.UINT64:
      return `"${reader.uint64()}"`;
    case ScalarType.UINT32:
      return String(reader.uint32());
    case ScalarType.BOOL:
      return String(reader.bool());
    default:
      throw new InvariantError("etcd's responses hold no other kind of field");
  }
}
