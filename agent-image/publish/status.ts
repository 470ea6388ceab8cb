import { githubToken } from '../../lib/clients/github/auth.js';
import { githubClient } from '../../lib/clients/github/client.js';
import { postStatus } from '../../lib/clients/github/status.js';
import { Outage } from '../../lib/util/outage.js';
import type { ProofRecord } from '../../lib/contracts/record/record.js';
import { pageOf } from '../../lib/contracts/run-spec.js';
import type { Job } from '../job.js';

const STATES = { pass: 'success', warn: 'success', needs_human: 'pending', block: 'failure' } as const;

/** Puts the record's digest on its commit. It never throws: the pull request holds the digest too. */
export async function postDigest(job: Job, { commits, verdict, digest }: ProofRecord): Promise<void> {
  const { spec, signal } = job;
  if (!spec.github || !commits.head || !verdict) return;
  try {
    const token = await githubToken(spec.github, 'status', process.env, signal);
    await postStatus(githubClient(spec.github.api_url, token ?? '', signal), spec.github, {
      sha: commits.head,
      context: 'midwatch/proof',
      state: STATES[verdict],
      description: `${verdict}. sha256:${digest}`,
      target_url: pageOf(spec.run_id, spec),
    });
  } catch (error) {
    const why = error instanceof Outage ? error.message : 'That needs write access to commit statuses';
    await job.report({ type: 'progress', message: `Could not put the proof's digest on the commit. ${why}` });
  }
}
