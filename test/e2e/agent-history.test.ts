import { expect, it, onTestFinished } from 'vitest';
import { midwatch } from '../support/cli.js';
import { dbtProject } from '../support/dbt-project.js';
import { messagesServer, type Part, toolResults, userText } from '../support/messages-server.js';
import type { RunDocument } from '../support/pipelines.js';

const FILES = {
  'models/sources.yml': `sources:
  - name: raw
    description: Copied from the desk every night.
    tables:
      - name: loans
        columns: [{name: days, description: Whole days on loan.}]
      - name: readers
`,
  'macros/hours.sql': '{% macro hours(days) %}{{ days }} * 24{% endmacro %}',
  'models/loans.sql': `{{ config(materialized='incremental', unique_key='id') }}
select id, branch_id, {{ hours('days') }} as hours from {{ source('raw', 'loans') }}
{% if is_incremental() %} where id > (select max(id) from {{ this }}) {% endif %}`,
  'models/long_loans.sql':
    "select l.id, l.hours, r.email from {{ ref('loans') }} l join {{ source('raw', 'readers') }} r using (id)",
  'models/branches.sql': "select distinct branch_id from {{ source('raw', 'loans') }}",
  'models/schema.yml': `models:
  - name: long_loans
    columns:
      - {name: id, data_tests: [unique]}
      - {name: hours, data_tests: [not_null]}
      - {name: email, config: {meta: {pii: true}}}
unit_tests:
  - name: keeps_the_hours
    model: long_loans
    given:
      - {input: "ref('loans')", rows: [{id: 1, hours: 48}]}
      - {input: "source('raw', 'readers')", rows: [{id: 1}]}
    expect: {rows: [{hours: 48}]}
`,
};
const READERS =
  "create table raw.readers as select n::int as id, 'reader' || n || '@mail.example' as email from range(400) t (n);";

const finish = (input: object): Part => ({
  tool: 'finish',
  input: {
    title: 'A loan has no days',
    root_cause: 'Loan 300 has none.',
    evidence: [],
    next_step: 'Ask.',
    ...input,
  },
});
const edit = (path: string, old_text: string, new_text: string): Part => ({
  tool: 'edit_file',
  input: { path, old_text, new_text },
});

it('briefs the agent, and lets an escalation carry only what the sandbox bears out', async () => {
  const project = dbtProject(FILES, { load: READERS });
  project.build(true);
  project.commit({
    'macros/hours.sql': '{% macro hours(days) %}24 * {{ days }}{% endmacro %}',
    'models/branches.sql':
      "select distinct nonsense(branch_id) as branch_id from {{ source('raw', 'loans') }}",
  });
  project.sql('insert into raw.loans values (300, 1, null); delete from raw.loans where id < 20');
  project.build(false, '--exclude', 'branches');
  const script: Part[][] = [
    [
      { tool: 'compiled_sql', input: { name: 'loans' } },
      { tool: 'compiled_sql', input: { name: 'loans', from_scratch: true } },
      { tool: 'rehearse_full_refresh', input: { models: ['loans'] } },
      finish({ outcome: 'operation', full_refresh: ['loans'] }),
      edit('models/branches.sql', 'nonsense(branch_id) as ', ''),
      { tool: 'prove', input: {} },
    ],
    [finish({ outcome: 'escalate', attach_edits: true })],
  ];
  const server = await messagesServer((_, index) => script[index] ?? [{ text: 'No more.' }]);
  onTestFinished(() => server.close());
  const env = { ...project.env, ANTHROPIC_API_KEY: server.key, ANTHROPIC_BASE_URL: server.url };
  const run = (await midwatch(['fix', project.dir, '--json'], { env })).json<RunDocument>();

  const briefing = userText(server.requests[0]);
  for (const fact of [
    'The diagnosis so far',
    'id | hours | email\n300 | NULL | [withheld]',
    '{% if is_incremental() %}',
    '{# macros/hours.sql #}',
    '+{% macro hours(days) %}24 *',
    '- name: keeps_the_hours',
    'loans: incremental; unique_key id',
    'Copied from the desk every night.\n  days: Whole days on loan.',
  ])
    expect(briefing).toContain(fact);
  expect(briefing).not.toContain('@mail.example');

  const [ran, whole, rehearsal, refused, , proof] = toolResults(server.requests[1]).map(({ text }) => text);
  expect(ran).toMatch(/24 \* days.*where id >/s);
  expect(whole).toMatch(/24 \* days as hours from \S+$/);
  expect(rehearsal).toMatch(/does not fix it.*would lose 20 of/s);
  expect(refused).toContain('The rehearsal does not support that full refresh.');
  expect(proof).toMatch(/^Verdict: block.*Ran incrementally, .*: loans\./s);
  expect(run).toMatchObject({
    outcome: 'escalate',
    is_partial_patch: true,
    patch: expect.stringContaining('+select distinct branch_id'),
    evidence: expect.arrayContaining([
      expect.stringContaining('Still failing with it: not_null_long_loans_hours'),
    ]),
  });
  expect(run.command).toBeUndefined();
});
