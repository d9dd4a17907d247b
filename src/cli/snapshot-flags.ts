import { flag, ignored } from "./flags.ts";
import { boolean, text } from "./formats.ts";

const offline = ignored(text, "", "this command works on a file, and connects to nothing");

/** For every command that reads a snapshot file. Runbooks often give it etcdctl's usual flags. */
export const fileFlags = {
  "skip-hash-check": flag(boolean, "false", "Accept a file with no SHA-256, or a wrong one"),
  endpoints: offline,
  cacert: offline,
  cert: offline,
  key: offline,
  user: offline,
  password: offline,
  "command-timeout": offline,
  "dial-timeout": offline,
};
