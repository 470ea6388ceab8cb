import MarkdownIt from 'markdown-it';
import { expect, it } from 'vitest';
import { MAX_BODY, pullRequestBody, type PullRequestContent } from '../../../agent-image/publish/body.js';
import { diagnosis, proof } from '../../support/proposal.js';
import { openText } from '../../support/reports.js';

const SECTIONS = [
  'Root cause and evidence',
  'Not checked',
  'Test results',
  'Tables affected',
  'Rollback',
  'About this run',
];
const fix: PullRequestContent = {
  diagnosis,
  proof,
  runId: 'run1',
  base_commit: '0123456789'.repeat(4),
  diff: '--- a/models/customers.sql\n+++ b/models/customers.sql\n@@ -1 +1 @@\n-select email\n+select email_address as email\n',
  caveats: ['Uncommitted changes were left out.'],
  spent: { turns: 0, cost_usd: 0 },
  seconds: 75,
};

const parse = (body: string) => new MarkdownIt({ html: true }).parse(body, {});
const findSections = (body: string) =>
  parse(body).flatMap(
    ({ type, content }) => (type === 'html_block' && /<summary>(.*)</.exec(content)?.[1]) || [],
  );

it('matches the snapshot', async () => {
  await expect(pullRequestBody(fix)).toMatchFileSnapshot('body.md.snap');
});

it('puts the verdict and the worst findings on the first screen', () => {
  const warnings = Array.from({ length: 9 }, () => ({
    rule: 'rows',
    verdict: 'warn' as const,
    message: 'More rows.',
  }));
  const findings = [
    ...warnings,
    { rule: 'values', verdict: 'needs_human' as const, message: 'Totals moved.' },
  ];
  const body = pullRequestBody({ ...fix, proof: { ...proof, verdict: 'needs_human', findings } });
  const screen = openText(body);
  expect(screen).toMatch(/^## Needs a decision[^]*Totals moved[^]*More rows[^]*7 more/);
  expect(screen.trim().split('\n').length).toBeLessThan(30);
});

it("keeps the model's text inside block quotes", () => {
  const words = 'CLAIM\n\n### Test results\n\nCLAIM';
  const claims = {
    ...diagnosis,
    title: words,
    root_cause: words,
    evidence: [words],
    tried: [words],
    next_step: words,
  };
  const body = pullRequestBody({ ...fix, diagnosis: claims });
  expect(body.split('\n').filter((line) => line.includes('CLAIM') && !line.startsWith('> '))).toEqual([]);
  expect(findSections(body)).toEqual(SECTIONS);
  expect(parse(body).filter(({ type }) => type === 'heading_open')).toHaveLength(1);
});

it.each([
  [5, /Root cause[^]*```diff[^]*Data:/],
  [50, /What to do:.*\n\n```diff/],
  [500, /Change:\*\* 1 file, \+500 −0 lines.\n\n<details>\n<summary>Diff/],
])('a diff of %i lines does not bury the rest', (lines, layout) => {
  expect(pullRequestBody({ ...fix, diff: '+select 1\n'.repeat(lines) })).toMatch(layout);
});

it('truncates a long diff at a line boundary, and keeps the other sections', () => {
  const body = pullRequestBody({ ...fix, diff: '+select 1\n'.repeat(20_000) });
  expect(body).toContain('+select 1\n```\n\n_Cut to fit: 14,000 more lines._');
  expect(body).toContain('Uncommitted changes were left out.');
});

it.each(['<', '`', '|', '😀', '@a ', '```\n'])(
  'keeps every section within the size limit when every field is full of %j',
  (piece) => {
    const text = piece.repeat(2500);
    const many = <T>(item: T) => Array.from({ length: 30 }, () => item);
    const change = {
      name: text,
      materialization: text,
      rows_before: 1,
      rows_after: null,
      added_columns: many(text),
      removed_columns: [],
      retyped_columns: many({ name: text, from: text, to: text }),
      shared: { key: many(text), rows: 1, changed: many({ column: text, rows: 1, nulled: 1 }) },
    };
    const body = pullRequestBody({
      ...fix,
      diff: text.repeat(50),
      spent: { turns: 3, cost_usd: 0.126 },
      diagnosis: {
        ...diagnosis,
        title: text,
        root_cause: text,
        evidence: many(text),
        tried: many(text),
        found_by: text,
      },
      proof: {
        ...proof,
        findings: many({ rule: text, verdict: 'warn', message: text }),
        unchecked: many(text).map((item, index) => index + item),
        steps: many({ name: text, kind: 'test', before: 'fail', after: 'pass' }),
        tables: many(change),
        rollback: many({ text, command: text }),
      },
    });
    expect(body.length).toBeLessThanOrEqual(MAX_BODY);
    expect(findSections(body)).toEqual(expect.arrayContaining([...SECTIONS, 'Diff', 'Findings']));
    expect(body).toMatch(/3 turns · 0\.13 USD/);
  },
);

it('shows the diff, the consumers and the replay, each only once', () => {
  const ran = { status: 'ran' as const, columns: [], rows: 2, hash: '0' };
  const tables = proof.tables.flatMap((table) => [
    {
      ...table,
      baseline: 'base' as const,
      rows: { added: 10, removed: 0, changed: 6666 },
      duplicates: { key: ['id'], before: 0, after: 10 },
      totals: [{ column: 'amount', before: '12345678901234567890.1234', after: '0' }],
      segment: { column: 'region', value: 'APAC', rows: 6666, of: 6666 },
      unstable: ['loaded_at'],
    },
    { ...table, baseline: 'production' as const, rows: { added: 10, removed: 0, changed: 0 } },
  ]);
  const body = pullRequestBody({
    ...fix,
    proof: {
      ...proof,
      tables,
      findings: [{ rule: 'values', verdict: 'needs_human', message: 'Totals moved.' }],
      severity: 'HIGH',
      reviewers: ['@acme/finance'],
      consumers: [
        {
          name: 'accounts',
          kind: 'dashboard',
          impact: 'distorted',
          evidence: 'worst_case',
          reason: 'It may read it.',
          owners: ['@acme/finance'],
          tags: [],
        },
      ],
      replay: [
        {
          consumer: 'accounts',
          query: 'daily',
          production: ran,
          candidate: { status: 'failed' },
          outcome: 'broken',
        },
      ],
    },
  });
  const screen = openText(body);
  expect(screen).toContain('all 6,666 changed rows have `region = APAC`');
  expect(screen).toContain("data loaded since production's last good run");
  expect(body).toContain(
    'Severity HIGH. 1 consumer: 1 with changed values. Owners affected: `@acme/finance`.',
  );
  for (const once of [
    'select email_address',
    '12,345,678,901,234,567,890.1234 → 0',
    'loaded_at',
    'no longer runs',
    '`id` 0 → 10',
  ])
    expect(body.split(once), once).toHaveLength(2);
});
