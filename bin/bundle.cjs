// The executable is one file, which scripts/bundle.mjs makes, with its bytecode beside it. Loading
// hundreds of modules and compiling them would otherwise be most of a member's start.
const { existsSync, readFileSync } = require("node:fs");
const path = require("node:path");
const { Script } = require("node:vm");
const { crc32 } = require("node:zlib");

const filename = path.join(__dirname, "../dist/quorate.cjs");

/** V8 would take the bytecode of any source of the same length, so the name says what it fits. */
function bytecodePath(source) {
  return `${filename}.${process.version}-${process.arch}-${crc32(source)}.bytecode`;
}

function compile(source, cachedData) {
  return new Script(`(function (require, __filename, __dirname) {${source.toString()}\n})`, {
    // Bytecode keeps this name, so a full path would put the builder's folder in every stack trace.
    filename: "quorate/dist/quorate.cjs",
    cachedData,
  });
}

/** Under another Node than the one that built it, there is no bytecode, and the start is slower. */
function run() {
  const source = readFileSync(filename);
  const bytecode = bytecodePath(source);
  const script = compile(source, existsSync(bytecode) ? readFileSync(bytecode) : undefined);
  script.runInThisContext()(require, filename, path.dirname(filename));
}

module.exports = { filename, bytecodePath, compile, run };
