/** How long to wait after `failures` in a row: it doubles each time, up to `maxMs`. */
export function backoff(firstMs: number, failures: number, maxMs: number): number {
  // Unbounded, the power would reach Infinity, and 0 times that is NaN.
  return Math.min(firstMs * 2 ** Math.min(failures, 30), maxMs);
}
