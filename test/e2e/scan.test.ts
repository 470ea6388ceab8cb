import { expect, it, onTestFinished } from 'vitest';
import { midwatch } from '../support/cli.js';
import { messagesServer, type Part, toolResults } from '../support/messages-server.js';
import { hashOf, type RunDocument, runSql, sqlPipeline } from '../support/pipelines.js';

const LOAD = `create table raw.web as select n as id, n % 7 as shop from range(300) as t (n);
  create table raw.till as select n + 1000 as id, n % 7 as shop from range(300) as t (n)`;
const sales = (columns: string) =>
  `create or replace table sales as\nselect 'web' as channel, ${columns} from raw.web\nunion\nselect 'till', ${columns} from raw.till`;

async function scan({ dir, warehouse }: { dir: string; warehouse: string }, env = {}) {
  const before = hashOf(warehouse);
  const result = await midwatch(['scan', dir, '--warehouse', warehouse, '--json'], { env });
  expect(hashOf(warehouse)).toBe(before);
  return result.json<RunDocument>();
}

it('proposes UNION ALL with its cost, and with a test that fails on duplicates', async () => {
  const pipeline = await sqlPipeline({ 'sales.sql': sales('id, shop') }, LOAD);
  const run = await scan(pipeline);
  expect(run).toMatchObject({
    outcome: 'pull_request',
    verdict: 'pass',
    turns: 0,
    saving: { model: 'sales', runs: 5 },
  });
  expect(run.scan?.findings).toMatchObject([
    { line: 3, status: 'proposed', cost: { unit: 'seconds', rows: 600 } },
  ]);
  expect(run.pull_request_body).toMatch(/Saving:\*\* .* before and .* after in the sandbox/);
  expect(run.pull_request_body).not.toMatch(/credit/i);

  const show = (file: string) => pipeline.git('show', `${run.branch}:${file}`);
  const guard = show(pipeline.git('diff', '--name-only', '--diff-filter=A', `main..${run.branch}`));
  expect(show('sales.sql')).toBe(sales('id, shop').replace('union', 'union all'));
  expect(await runSql(pipeline.warehouse, show('sales.sql'), guard)).toEqual([]);
  const repeat = `insert into raw.web values (1, 1); ${show('sales.sql')}`;
  expect(await runSql(pipeline.warehouse, repeat, guard)).toHaveLength(1);
});

it.each([
  ['changes rows', sales('shop'), LOAD, /sales/],
  ['has no rows to compare', sales('id'), `${LOAD}; delete from raw.web; delete from raw.till`, /is empty/],
])('gives advice, and no pull request, when the rewrite %s', async (_why, sql, load, note) => {
  const lax = { 'policy.yml': 'version: 1\nrules: [{ name: any, when: added_rows, then: pass }]\n' };
  const run = await scan(await sqlPipeline({ 'sales.sql': sql }, load, '', lax));
  expect(run).toMatchObject({
    outcome: 'advice',
    scan: { findings: [{ status: 'advice', note: expect.stringMatching(note) }] },
  });
  expect(run.branch).toBeUndefined();
});

it('does not call the model when it finds nothing', async () => {
  const server = await messagesServer(() => [{ text: 'Hello.' }]);
  onTestFinished(() => server.close());
  const pipeline = await sqlPipeline(
    { 'ids.sql': 'create or replace table ids as select id from raw.web' },
    LOAD,
  );
  const run = await scan(pipeline, { ANTHROPIC_API_KEY: server.key, ANTHROPIC_BASE_URL: server.url });
  expect(run).toMatchObject({ outcome: 'nothing_to_do', scan: { analysed: 1, findings: [] } });
  expect(server.requests).toEqual([]);
});

it('gives the agent a costly finding, and accepts only a rewrite with the same rows, today and later', async () => {
  const JOIN = 'raw.calls as c join raw.phones as p on c.caller = p.number or c.callee = p.number';
  const branch = (side: string, more = '') =>
    `select c.id, p.number from raw.calls as c join raw.phones as p on c.${side} = p.number${more}`;
  const model = (query: string) => `create or replace table matches as\n${query}`;
  const pipeline = await sqlPipeline(
    { 'matches.sql': model(`select c.id, p.number from ${JOIN}`) },
    `create table raw.phones as select n::varchar as number from range(20000) as t (n);
     create table raw.calls as select n as id, (n % 997)::varchar as caller, (n % 991)::varchar as callee from range(20000) as t (n)`,
  );
  const write = (query: string): Part => ({
    tool: 'write_file',
    input: { path: 'matches.sql', content: model(query) },
  });
  const finish: Part = {
    tool: 'finish',
    input: { outcome: 'pull_request', title: 'Split the join', root_cause: 'An OR.', evidence: [] },
  };
  const script = [
    [write(`${branch('caller')} union all ${branch('callee')}`), finish],
    // The same today, since no call lacks a caller.
    [write(`${branch('caller')} union all ${branch('callee', ' where c.caller <> c.callee')}`), finish],
    [
      {
        tool: 'write_file',
        input: { path: 'tests/has_caller.sql', content: 'select id from raw.calls where caller is null' },
      },
      finish,
    ],
  ];
  const server = await messagesServer((_, turn) => script[turn] ?? [{ text: 'Done.' }]);
  onTestFinished(() => server.close());
  const run = await scan(pipeline, { ANTHROPIC_API_KEY: server.key, ANTHROPIC_BASE_URL: server.url });
  expect(toolResults(server.requests[1]).at(-1)?.text).toMatch(/block[^]*matches/);
  expect(toolResults(server.requests[2]).at(-1)?.text).toMatch(/block[^]*raw.calls with caller NULL/);
  expect(run).toMatchObject({ outcome: 'pull_request', turns: 3, saving: { model: 'matches' } });
  expect(pipeline.git('show', `${run.branch}:matches.sql`)).toContain('c.caller <> c.callee');
});
