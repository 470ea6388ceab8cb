import type { Proof } from '../../lib/contracts/proof.js';
import type { Diagnosis, Proposal, Report, RunEvent } from '../../lib/contracts/run-report.js';
import type { RunSpec } from '../../lib/contracts/run-spec.js';
import { publish } from '../../agent-image/stages/publish.js';
import { tempDir, tempRepo, type Files, type Repo } from './repo.js';

export const BRANCH = 'midwatch/run1';
export const MODEL = 'models/customers.sql';
export const FIXED = 'select id, email_address as email from raw.customers\n';

export const diagnosis: Diagnosis = {
  title: 'Read email from email_address',
  root_cause: 'The source renamed `email` to `email_address`.',
  symptom: { node: 'customers', file: MODEL, error: 'Binder Error: Referenced column "email" not found' },
  evidence: ['All 1,200 addresses match the last good table.'],
  tried: [],
  found_by: 'playbook renamed-column',
};

export const proof: Proof = {
  verdict: 'pass',
  findings: [],
  unchecked: [],
  baseline: "production's last good tables",
  steps: [
    { name: 'customers', kind: 'model', before: 'fail', after: 'pass' },
    { name: 'unique_customers_id', kind: 'test', before: 'skipped', after: 'pass' },
  ],
  tables: [
    {
      name: 'main.customers',
      materialization: 'table',
      rows_before: 1200,
      rows_after: 1210,
      added_columns: [],
      removed_columns: [],
      retyped_columns: [],
      shared: { key: ['id'], rows: 1200, changed: [] },
    },
  ],
  rollback: [{ text: 'Rebuild the table.', command: 'dbt build --select customers+' }],
};

export function brokenRepo(files: Files = {}): Repo {
  return tempRepo({
    'dbt_project.yml': 'name: shop\n',
    [MODEL]: 'select id, email from raw.customers\n',
    ...files,
  });
}

/** What `repair` would leave for these changes. The checkout ends as it began. */
export function proposed(
  repo: Repo,
  changes: Files = { [MODEL]: FIXED },
  overrides: Partial<Proposal> = {},
): Files {
  const base_commit = repo.git('rev-parse', 'HEAD');
  repo.commit(changes);
  const patch = `${repo.git('diff', '--binary', base_commit, 'HEAD')}\n`;
  repo.git('reset', '--hard', base_commit);
  const spent = { turns: 0, cost_usd: 0 };
  const proposal: Proposal = { version: 1, base_commit, diagnosis, proof, spent, ...overrides };
  return { 'proposal.json': JSON.stringify(proposal), 'fix.patch': patch };
}

const startedAt = new Date().toISOString();

/** Runs the publish stage on a work folder, or on these files, and returns the report that it ends with. */
export async function published(
  handed: Files | string,
  pipeline: Pick<RunSpec['pipeline'], 'repo' | 'branch' | 'owner'>,
  overrides: Partial<RunSpec> = {},
  signal = new AbortController().signal,
): Promise<Report | undefined> {
  const spec: RunSpec = {
    version: 1,
    run_id: 'run1',
    workflow: 'fix-broken-pipeline',
    instructions: '',
    model: 'opus',
    max_turns: 5,
    max_cost_usd: 1,
    timeout_minutes: 5,
    started_at: startedAt,
    spent: { turns: 0, cost_usd: 0 },
    pipeline: { id: 'shop', path: '.', variables: [], ...pipeline },
    failure: {},
    caveats: [],
    publish: false,
    ...overrides,
  };
  const events: RunEvent[] = [];
  const workDir = typeof handed === 'string' ? handed : tempDir(handed);
  await publish({ spec, workDir, signal, report: async (event) => void events.push(event) });
  return events.find((event) => event.type === 'finished')?.report;
}
