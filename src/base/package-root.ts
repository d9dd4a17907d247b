import { createRequire } from "node:module";
import { dirname } from "node:path";

/** The folder that holds package.json and proto/, whether this runs from src/ or from dist/. */
export const packageRoot: string = dirname(
  createRequire(import.meta.url).resolve("quorate/package.json"),
);
