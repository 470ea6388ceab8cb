import { expect, it } from 'vitest';
import { AlreadyReverted, submitOnce } from '../../../orchestrator/pull-requests/revert.js';
import type { RunRequest } from '../../../orchestrator/store/run.js';
import { STORES } from '../../support/postgres.js';
import { DIAGNOSIS, REQUEST } from '../../support/runs.js';
import { deployment } from '../../support/service.js';

const revertRequest = (run_id: string): RunRequest => ({
  ...REQUEST,
  mode: 'revert',
  earlier: { ...DIAGNOSIS, run_id, kind: 'repair' },
});

it.each(STORES)(
  'of simultaneous reverts of one fix, one runs and the other gets its id, on %s',
  async (kind) => {
    // SQLite waits for its lock without yielding, so one process cannot race itself over two connections.
    const service = await deployment(kind, {}, kind === 'SQLite' ? 1 : 2);
    const answers = await Promise.all(
      ['fix1', 'fix1', 'fix2'].map((fix, at) => {
        const { stores, dispatcher } = service.replicas[at] ?? service;
        return submitOnce(stores, dispatcher, revertRequest(fix)).catch((error: unknown) =>
          error instanceof AlreadyReverted ? error.existing.id : Promise.reject(error),
        );
      }),
    );
    expect(answers[0]).toBe(answers[1]);
    expect(await service.store.list({ limit: 5 })).toHaveLength(2);
  },
);
