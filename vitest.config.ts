import { defineConfig } from "vitest/config";

const patience = {
  testTimeout: 120_000,
  hookTimeout: 120_000,
  expect: { poll: { timeout: 30_000 } },
};

// It takes all of the processor and the disk, and must see no election meanwhile. Beside other
// tests, a member can be starved for a whole election timeout.
const OVERLOAD = "test/member/overload.test.ts";

export default defineConfig({
  test: {
    // Much of the time goes to waiting for members, so there are more workers than cores.
    maxWorkers: 4,
    projects: [
      {
        test: {
          name: "core",
          include: ["test/**/*.test.ts"],
          exclude: ["test/interop/**", "test/install/**", OVERLOAD],
          ...patience,
        },
      },
      {
        test: { name: "core-alone", include: [OVERLOAD], sequence: { groupOrder: 1 }, ...patience },
      },
      {
        test: {
          name: "interop",
          include: ["test/interop/**/*.test.ts"],
          globalSetup: "test/interop/require-etcd.ts",
          ...patience,
        },
      },
      { test: { name: "install", include: ["test/install/*.test.ts"], ...patience } },
    ],
  },
});
