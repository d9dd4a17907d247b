// Writes two files from proto/. messages.ts has the types: proto-loader's own generator types every
// 64-bit field as Long, whatever the loader is told to return. packages.ts has the parsed files.
import { readdirSync, writeFileSync } from "node:fs";
import { format, resolveConfig } from "prettier";
import protobuf from "protobufjs";

const scalars: Record<string, string> = {
  bool: "boolean",
  bytes: "Buffer",
  string: "string",
  uint32: "number",
  int64: "bigint",
  uint64: "bigint",
};

function descendants(parent: protobuf.NamespaceBase): protobuf.ReflectionObject[] {
  return parent.nestedArray.flatMap((child) =>
    child instanceof protobuf.Namespace ? [child, ...descendants(child)] : [child],
  );
}

/** `Permission.Type` says too little without its parent's name. */
function nameOf({ name, parent }: protobuf.ReflectionObject): string {
  return name === "Type" ? `${parent?.name}${name}` : name;
}

function declareField(field: protobuf.Field): string {
  const type = field.resolvedType === null ? scalars[field.type] : nameOf(field.resolvedType);
  if (field.repeated) return `${field.name}: ${type}[];`;
  if (field.partOf !== null) return `${field.name}?: ${type};`;
  return `${field.name}: ${type}${field.resolvedType instanceof protobuf.Type ? " | null" : ""};`;
}

function declareMessage(type: protobuf.Type): string {
  if (type.fieldsArray.length === 0) return `export type ${type.name} = Record<string, never>;`;
  return `export interface ${type.name} {\n${type.fieldsArray.map(declareField).join("\n")}\n}`;
}

function declareEnum(type: protobuf.Enum): string {
  const values = Object.entries(type.values).map(([name, value]) => `${name} = ${value},`);
  return `export enum ${nameOf(type)} {\n${values.join("\n")}\n}`;
}

function declareMethod(method: protobuf.Method): string {
  return `${method.name}: { request: ${method.requestType}; response: ${method.responseType} };`;
}

const files = readdirSync("proto").filter((file) => file.endsWith(".proto"));
const root = protobuf.loadSync(files.sort().map((file) => `proto/${file}`));
const all = descendants(root.resolveAll() as protobuf.Root);
const types = all.filter((item) => item instanceof protobuf.Type);
const services = all.filter((item) => item instanceof protobuf.Service);
await write("src/wire/messages.ts", [
  ...all.filter((item) => item instanceof protobuf.Enum).map(declareEnum),
  ...types.map(declareMessage),
  `export interface Messages {\n${types.map(({ name }) => `${name}: ${name};`).join("\n")}\n}`,
  `export interface Methods {\n${services
    .flatMap((service) => service.methodsArray.map(declareMethod))
    .join("\n")}\n}`,
]);
await write("src/wire/packages.ts", [
  `export const packages: object = ${JSON.stringify(root.toJSON().nested)};`,
]);

async function write(filepath: string, parts: readonly string[]): Promise<void> {
  const source = ["// Generated from proto/ by `npm run generate`. Do not edit.", ...parts];
  const options = { ...(await resolveConfig(filepath)), filepath };
  writeFileSync(filepath, await format(source.join("\n\n"), options));
}
