#!/usr/bin/env node
// LevelDB, the log and password hashing share libuv's threads, and a log sync must never wait for
// one. The pool starts while ES modules load, so only a CommonJS entry can still size it.
process.env.UV_THREADPOOL_SIZE ??= "8";

require("./bundle.cjs").run();
