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
  const reader = new BinaryReader(message);
  const parts: Buffer[] = [];
  let text = before;

  function* writeMessage({ fields }: DescMessage, end: number): Work<void> {
    let last: DescField | undefined;
    const begin = (field: DescField): string => {
      if (field === last) return ",";
      const separator = last === undefined ? "" : `${listEnd(last)},`;
      last = field;
      return `${separator}"${field.name}":${field.fieldKind === "list" ? "[" : ""}`;
    };
    text += "{";
    while (reader.pos < end) {
      const [number, wireType] = reader.tag();
      const field = fields.find((candidate) => candidate.number === number);
      if (field === undefined) {
        reader.skip(wireType);
      } else if (field.message !== undefined) {
        text += begin(field);
        yield* writeMessage(field.message, reader.uint32() + reader.pos);
      } else if (
        field.fieldKind === "list" &&
        field.packed &&
        wireType === WireType.LengthDelimited
      ) {
        const packedEnd = reader.uint32() + reader.pos;
        while (reader.pos < packedEnd) text += begin(field) + readValue(field, reader);
      } else {
        const value = readValue(field, reader);
        if (!isLeftOut(field, value)) text += begin(field) + value;
      }
    }
    text += `${listEnd(last)}}`;
    if (text.length >= SLICE_LENGTH) {
      parts.push(Buffer.from(text));
      text = "";
      yield;
    }
  }

  yield* writeMessage(type, message.length);
  return [...parts, Buffer.from(text + after)];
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
