import { defineConfig } from 'vitest/config';
import { canProvideGitea } from './test/support/global-setup.js';

export default defineConfig({
  test: {
    include: ['test/**/*.test.ts'],
    exclude: ['test/cluster/**', ...(canProvideGitea() ? [] : ['test/**/*gitea*.test.ts'])],
    testTimeout: 180_000,
    hookTimeout: 180_000,
    maxWorkers: 2,
    globalSetup: ['test/support/global-setup.ts'],
  },
});
