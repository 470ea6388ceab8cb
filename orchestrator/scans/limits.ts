import { count } from '../../lib/util/text.js';
import type { DispatchLimits } from '../config/schemas.js';

/** Of the day's budget and of the runs at once. The rest is kept for repairs. */
export const SCAN_SHARE = 0.5;

interface Load {
  activeScans: number;
  openPullRequests: number;
  /** What today's runs have spent and may still spend, this scan included. */
  promisedUsd: number;
}

/** Why a scan must wait, beyond the limits that every run has. */
export function obstacleToScan(
  limits: DispatchLimits,
  { activeScans, openPullRequests, promisedUsd }: Load,
): string | undefined {
  if (promisedUsd > limits.usd_per_day * SCAN_SHARE)
    return "The rest of the day's budget is kept for repairs.";
  const slots = Math.max(1, Math.floor(limits.concurrent_runs * SCAN_SHARE));
  if (activeScans >= slots) return `The limit of ${count(slots, 'scan')} at once is reached.`;
  // At the limit a scan runs, and opens nothing. Short of it, it waits to learn whether there is room.
  const room = limits.open_scan_pull_requests - openPullRequests;
  return room > 0 && activeScans >= room
    ? 'Another scan may open the last pull request that the limit allows.'
    : undefined;
}
