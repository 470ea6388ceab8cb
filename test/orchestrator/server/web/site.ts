import { execFile } from 'node:child_process';
import { chmod } from 'node:fs/promises';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { pullRequestBody } from '../../../../agent-image/publish/body.js';
import type { Proof } from '../../../../lib/contracts/proof.js';
import type { Report } from '../../../../lib/contracts/run-report.js';
import { packageRoot } from '../../../../lib/util/paths.js';
import { shellQuote } from '../../../../lib/util/text.js';
import { chainRoutes } from '../../../../orchestrator/server/chain-routes.js';
import { pages } from '../../../../orchestrator/server/web/pages.js';
import { history } from '../../../support/history.js';
import { startApi, TOKEN } from '../../../support/http.js';
import { diagnosis, proof as plainProof } from '../../../support/proposal.js';
import { tempDir } from '../../../support/repo.js';
import type { deployment } from '../../../support/service.js';

/** The real server with its pages, over a store that the test fills. */
export async function site({ kind = 'SQLite', token = TOKEN, publicUrl = '' } = {}) {
  const past = await history(kind);
  const api = await startApi({
    env: { MIDWATCH_TOKEN: token },
    pages: (secret) => pages({ db: past.db, publicUrl, now: () => past.clock.now }, secret),
  });
  return { ...past, url: api.url };
}

/** The real server with its pages and its API, over a dispatcher whose Jobs the test plays. Returns its URL. */
export async function serveDeployment(
  service: Awaited<ReturnType<typeof deployment>>,
  env = {},
): Promise<string> {
  const { stores, chains, dispatcherApi, config, clock } = service;
  const { url } = await startApi({
    dispatcherApi,
    config,
    env,
    mounts: { '/v1': chainRoutes(stores, chains, env) },
    pages: (token) => pages({ db: stores.db, now: () => clock.now }, token),
  });
  return url;
}

/** Runs the text in a shell that has `midwatch`, but no configuration, store or git identity. Returns its stdout. */
export async function paste(text: string, env = {}): Promise<string> {
  const main = [process.execPath, join(packageRoot, 'dist', 'cli', 'main.js')].map(shellQuote).join(' ');
  const folder = tempDir({ midwatch: `#!/bin/sh\nexec ${main} "$@"\n` });
  await chmod(join(folder, 'midwatch'), 0o755);
  const options = { cwd: folder, env: { PATH: `${folder}:${process.env.PATH}`, HOME: folder, ...env } };
  return (await promisify(execFile)('sh', ['-c', text], options)).stdout;
}

/** The commands in a page's HTML, as a browser would copy them. */
export function listCommands(page: string): string[] {
  const found = page.match(/(?<=<pre class="command">)[^<]*/g) ?? [];
  return found.map((text) =>
    text.replaceAll('&#39;', "'").replaceAll('&quot;', '"').replaceAll('&amp;', '&'),
  );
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
