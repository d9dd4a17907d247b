// Makes the executable that bin/bundle.cjs runs: its source, its bytecode, and the licences of the
// packages in it. Nothing is minified, so stack traces and profiles keep their names.
import { mkdirSync, readFileSync, readdirSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { setFlagsFromString } from "node:v8";
import { build } from "esbuild";
import { bytecodePath, compile, filename } from "../bin/bundle.cjs";

/** A plain member starts without these, so they load from node_modules at their first use. */
const OCCASIONAL = [
  "@bufbuild/protobuf",
  "@streamparser/json",
  "asn1js",
  "bcrypt",
  "jose",
  "prom-client",
  "yaml",
  "yargs",
];

/** LevelDB's native half stays in its package, whose version package.json therefore pins. */
const nativeLevel = {
  name: "native-level",
  setup: ({ onResolve }) =>
    onResolve({ filter: /^\.\/binding$/ }, ({ resolveDir }) =>
      resolveDir.endsWith("classic-level")
        ? { path: "classic-level/binding.js", external: true }
        : undefined,
    ),
};

const { outputFiles, metafile } = await build({
  entryPoints: ["src/cli/main.ts"],
  bundle: true,
  platform: "node",
  target: "node20.19",
  format: "cjs",
  // A script has no module loader, only the `require` that it is given.
  supported: { "dynamic-import": false },
  external: [...OCCASIONAL, "msgpackr-extract"],
  plugins: [nativeLevel],
  define: {
    "import.meta.url": "__filename",
    // That add-on is slow to find, and only speeds up text, of which we pack little.
    "process.env.MSGPACKR_NATIVE_ACCELERATION_DISABLED": '"true"',
  },
  metafile: true,
  write: false,
});

const source = Buffer.from(outputFiles[0].contents);
const folder = dirname(filename);
mkdirSync(folder, { recursive: true });
for (const name of readdirSync(folder)) {
  if (name.endsWith(".bytecode")) rmSync(join(folder, name), { force: true });
}
replace(bytecodePath(source), bytecodeOf(source));
replace(filename, source);
replace(`${filename}.licences.txt`, licencesOf(Object.keys(metafile.inputs)));

/** V8 compiles a function at its first call, unless told otherwise. Bytecode records the flags. */
function bytecodeOf(code) {
  setFlagsFromString("--no-lazy");
  const script = compile(code);
  setFlagsFromString("--lazy");
  return script.createCachedData();
}

function licencesOf(inputs) {
  const packages = inputs.flatMap(
    (path) => /^.*node_modules\/(@.+?\/)?[^/]+/.exec(path)?.[0] ?? [],
  );
  const notices = [...new Set(packages)].map((path) => {
    const read = (file) => readFileSync(join(path, file), "utf8");
    const { name, version, license } = JSON.parse(read("package.json"));
    const texts = readdirSync(path).filter((file) => /^(licen[cs]e|notice)/i.test(file));
    return [`== ${name} ${version} (${license})`, ...texts.map(read)].join("\n\n");
  });
  return ["quorate.cjs holds code from these packages.", ...notices].join("\n\n");
}

/** A member that starts meanwhile must not read half a file. */
function replace(path, content) {
  const draft = `${path}.${process.pid}`;
  writeFileSync(draft, content);
  renameSync(draft, path);
}
