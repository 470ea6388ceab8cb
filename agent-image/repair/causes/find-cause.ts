import type { FailureContext } from '../playbooks/playbook.js';
import type { Cause, CauseCheck } from './cause.js';
import { commitCause } from './commit.js';
import { packageCause } from './package.js';

const CHECKS: CauseCheck[] = [commitCause, packageCause];

export async function findCause(context: FailureContext): Promise<Cause | undefined> {
  for (const check of CHECKS) {
    const cause = await check(context);
    if (cause) return cause;
  }
  return undefined;
}
