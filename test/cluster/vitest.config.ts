import { defineConfig } from 'vitest/config';

export default defineConfig({
  test: {
    include: ['test/cluster/*.test.ts'],
    testTimeout: 300_000,
    hookTimeout: 180_000,
    expect: { poll: { timeout: 150_000, interval: 500 } },
    // Most of a test's time goes in waiting for Kubernetes, so every file starts at once.
    maxWorkers: 5,
    reporters: ['verbose'],
    globalSetup: ['test/support/global-setup.ts'],
  },
});
