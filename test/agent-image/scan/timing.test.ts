import { expect, it } from 'vitest';
import { compareTimes } from '../../../agent-image/scan/timing.js';

it.each([
  [[2, 2.1, 1.9], [1, 1.1, 0.9], false],
  [[2, 2.1, 1.05], [1, 1.1, 0.9], true],
  [[2, 2.01, 2.02], [1.9, 1.91, 1.92], true],
  [[0.004, 0.004, 0.004], [0.001, 0.001, 0.001], true],
  [[1, 1.1, 0.9], [2, 2.1, 1.9], false],
])('%j against %j is within noise: %s', (before, after, isNoise) => {
  expect(compareTimes(before, after).is_within_noise).toBe(isNoise);
});
