// Turns a request body, which may be many JSON values over a long time, into encoded requests.
import { isAscii } from "node:buffer";
import { fromJson, toBinary } from "@bufbuild/protobuf";
import type { DescMessage, JsonValue } from "@bufbuild/protobuf";
import { Tokenizer, TokenParser, TokenType } from "@streamparser/json";
import { messageOf } from "../../base/message-of.ts";
import { Code, EtcdError } from "../../wire/errors.ts";

/** A nested transaction takes three levels, so this is past the decoder's own limit. */
const MAX_DEPTH = 200;
/** Reading a request is not sliced, and takes time by the token. */
const BYTES_PER_TOKEN = 8;
const MAX_REASON_LENGTH = 200;
/** About what a token takes once it is parsed. */
const TOKEN_HEAP_BYTES = 32;
/** The tokenizer keeps each escape, and each run of text beyond ASCII, as a string of its own. */
const MIXED_TEXT_FACTOR = 16;

/** Lease IDs come as bare numbers, and a double would round them. */
class LosslessTokenizer extends Tokenizer {
  protected override parseNumber(text: string): number {
    return /^-?\d{16,}$/.test(text) ? (text as unknown as number) : Number(text);
  }
}

export class RequestReader {
  readonly #tokenizer = new LosslessTokenizer({ separator: "" });
  readonly #maxJsonBytes: number;
  // Of the value that is being read.
  #bytes = 0;
  #tokens = 0;
  #depth = 0;
  #textHeapBytes = 0;
  /** The tokenizer keeps the latest string, even between two values. */
  #lastStringLength = 0;

  constructor(type: DescMessage, maxMessageBytes: number, onRequest: (request: Buffer) => void) {
    // Room for base64, names and indentation.
    this.#maxJsonBytes = 2 * maxMessageBytes;
    const parser = new TokenParser({ separator: "", paths: ["$"] });
    this.#tokenizer.onToken = (parsed) => {
      const { token, value } = parsed;
      if (token === TokenType.STRING) this.#lastStringLength = (value as string).length;
      if (token === TokenType.LEFT_BRACE || token === TokenType.LEFT_BRACKET) this.#depth++;
      if (token === TokenType.RIGHT_BRACE || token === TokenType.RIGHT_BRACKET) this.#depth--;
      if (this.#depth > MAX_DEPTH) throw new Error(`nested more than ${MAX_DEPTH} levels deep`);
      if (++this.#tokens * BYTES_PER_TOKEN > maxMessageBytes) throw tooLarge("has too many parts");
      parser.write(parsed);
    };
    parser.onValue = ({ value }) => {
      this.#bytes = this.#tokens = this.#textHeapBytes = 0;
      const message = fromJson(type, knownFields(type, value as JsonValue));
      const { buffer, byteOffset, length } = toBinary(type, message);
      if (length > maxMessageBytes) throw tooLarge(`is larger than ${maxMessageBytes} bytes`);
      onRequest(Buffer.from(buffer, byteOffset, length));
    };
  }

  /** An estimate of the memory that the unfinished request takes. */
  get heldBytes(): number {
    return Math.max(this.#textHeapBytes, this.#lastStringLength) + this.#tokens * TOKEN_HEAP_BYTES;
  }

  /** Throws an `EtcdError`, after which it must not be used again. */
  write(chunk: Buffer): void {
    const isPlain = isAscii(chunk) && !chunk.includes("\\");
    this.#textHeapBytes += chunk.length * (isPlain ? 1 : MIXED_TEXT_FACTOR);
    this.#bytes += chunk.length;
    explain(() => this.#tokenizer.write(chunk));
    if (this.#bytes > this.#maxJsonBytes) {
      throw tooLarge(`is larger than ${this.#maxJsonBytes} bytes of JSON`);
    }
  }

  end(): void {
    explain(() => {
      if (this.#depth > 0) throw new Error("the body ends in the middle of a value");
      this.#tokenizer.end();
    });
  }
}

function tooLarge(how: string): EtcdError {
  return new EtcdError(Code.ResourceExhausted, `the request ${how}`);
}

function explain(read: () => void): void {
  try {
    read();
  } catch (error) {
    if (error instanceof EtcdError) throw error;
    const reason = messageOf(error).slice(0, MAX_REASON_LENGTH);
    throw new EtcdError(Code.InvalidArgument, `invalid JSON request: ${reason}`);
  }
}

// The library can skip unknown fields itself, but then it also reads a misspelt enum as zero.
function knownFields(type: DescMessage, json: JsonValue): JsonValue {
  if (Array.isArray(json)) return json.map((item) => knownFields(type, item));
  if (typeof json !== "object" || json === null) return json;
  const known: Record<string, JsonValue> = {};
  for (const [key, value] of Object.entries(json)) {
    const field = type.fields.find(({ name, jsonName }) => key === name || key === jsonName);
    if (field !== undefined) known[key] = field.message ? knownFields(field.message, value) : value;
  }
  return known;
}
