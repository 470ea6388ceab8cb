import { pullRequestBody } from '../../../../agent-image/publish/body.js';
import type { Proof } from '../../../../lib/contracts/proof.js';
import type { Report } from '../../../../lib/contracts/run-report.js';
import { pages } from '../../../../orchestrator/server/web/pages.js';
import { history } from '../../../support/history.js';
import { startApi, TOKEN } from '../../../support/http.js';
import { diagnosis, proof as plainProof } from '../../../support/proposal.js';

/** The real server with its pages, over a store that the test fills. */
export async function site({ kind = 'SQLite', token = TOKEN, publicUrl = '' } = {}) {
  const past = await history(kind);
  const api = await startApi({
    env: { MIDWATCH_TOKEN: token },
    pages: (secret) => pages({ db: past.db, publicUrl, now: () => past.clock.now }, secret),
  });
  return { ...past, url: api.url };
}

export const fullDiff = (text = '') => `diff --git a/models/customers.sql b/models/customers.sql
index 1111111..2222222 100644
--- a/models/customers.sql
+++ b/models/customers.sql
@@ -1,2 +1 @@
--- an old comment
-select id, email from raw.customers
+select id, email_address as email from raw.customers
+${text}
`;

/** A report with every section. `text` is added wherever a log, a row or a model supplies text. */
export function fullReport(text = ''): Report {
  const consumer = {
    kind: 'dashboard',
    evidence: 'declared' as const,
    owners: ['finance@example.com'],
    tags: [],
  };
  const proof: Proof = {
    ...plainProof,
    verdict: 'needs_human',
    severity: 'HIGH',
    findings: [{ rule: 'values', verdict: 'needs_human', message: `\`email\` changes in 12 rows.${text}` }],
    unchecked: [`One table is too large to compare.${text}`],
    tables: plainProof.tables.map((table) => ({
      ...table,
      name: table.name + text,
      shared: { key: ['id'], rows: 1200, changed: [{ column: `email${text}`, rows: 12, nulled: 2 }] },
    })),
    consumers: [
      { ...consumer, name: `${text}weekly_revenue`, impact: 'distorted', reason: `It reads email${text}` },
      { ...consumer, name: 'signups', impact: 'safe', reason: 'It reads nothing that changes' },
    ],
  };
  const found = {
    ...diagnosis,
    title: diagnosis.title + text,
    root_cause: diagnosis.root_cause + text,
    symptom: { node: 'customers', error: `Column "email" not found${text}\n\`\`\`diff\n+quoted\n\`\`\`` },
  };
  const fix = { diagnosis: found, proof, runId: 'run1', diff: fullDiff(text), caveats: [], seconds: 9 };
  return {
    ...found,
    outcome: 'pull_request',
    verdict: proof.verdict,
    proof,
    branch: 'midwatch/run1',
    pull_request_url: 'https://git.example.com/acme/shop/pull/7',
    pull_request_body: pullRequestBody({
      ...fix,
      spent: { turns: 0, cost_usd: 0 },
      base_commit: 'a'.repeat(40),
    }),
  };
}
