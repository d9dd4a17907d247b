import { defineConfig } from "vitest/config";

const patience = {
  testTimeout: 120_000,
  hookTimeout: 120_000,
  expect: { poll: { timeout: 30_000 } },
};

export default defineConfig({
  test: {
    // Much of the time goes to waiting for members, so there are more workers than cores.
    maxWorkers: 3,
    projects: [
      {
        test: {
          name: "core",
          include: ["test/**/*.test.ts"],
          exclude: ["test/interop/**", "test/install/**"],
          ...patience,
        },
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
