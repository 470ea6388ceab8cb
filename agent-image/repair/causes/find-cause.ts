import type { FailureContext } from '../playbooks/playbook.js';
import type { Cause, CauseCheck } from './cause.js';
import { historyCause } from './history/history-cause.js';

const CHECKS: CauseCheck[] = [historyCause];

export async function findCause(context: FailureContext): Promise<Cause | undefined> {
  for (const check of CHECKS) {
    const cause = await check(context);
    if (cause) return cause;
  }
  return undefined;
}
