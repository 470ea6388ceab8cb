// The grader on real tables, with scripted answers in the place of midwatch.
import { afterAll, beforeAll, describe, expect, it } from 'vitest';
import { ChangeDrill } from '../../cli/drill/change-drill.js';
import { Copy, SlowBuild } from '../../cli/drill/copy/copy.js';
import { findOriginal } from '../../cli/drill/copy/original.js';
import { FaultDrill } from '../../cli/drill/faults/fault-drill.js';
import { listFaults } from '../../cli/drill/faults/list-faults.js';
import { buildHealthy } from '../../cli/drill/healthy.js';
import { runSql } from '../support/pipelines.js';
import { tempDir } from '../support/repo.js';
import { GARDEN, garden } from './garden.js';

const SEED = 5;
let copy, faultDrill, changeDrill, faults, production;

beforeAll(async () => {
  production = await garden();
  const original = await findOriginal(production.dir, { warehouse: production.warehouse });
  const folder = tempDir();
  copy = await Copy.open(original, folder, `${folder}/copy`, new AbortController().signal);
  const healthy = await buildHealthy(copy, original, folder);
  faultDrill = await FaultDrill.prepare(copy, healthy, SEED, folder);
  changeDrill = await ChangeDrill.prepare(copy, healthy, SEED, folder);
  faults = (await listFaults(healthy, copy.checkout, SEED)).flatMap(({ candidates }) => candidates.flat());
});
afterAll(() => copy.close());

/** Answers with this report. `edits` maps a file to a replacement in it, which goes on a branch. */
function answering({ edits, ...report }) {
  return {
    async fix({ checkout }) {
      const last = (await checkout.git('rev-parse', '--short=7', 'HEAD')).trim();
      const root_cause = report.root_cause.replace('LAST', last);
      if (!edits) return { report: { evidence: [], outcome: 'escalate', ...report, root_cause } };
      await checkout.switchTo('fix', 'main');
      for (const [file, [from, to]] of Object.entries(edits))
        await checkout.commit('Fix', { [file]: (await checkout.read(file)).replaceAll(from, to) });
      await checkout.git('reset', '--soft', 'main');
      await checkout.commit('Fix', {}, Object.keys(edits));
      await checkout.switchTo('main');
      return {
        report: {
          evidence: [],
          outcome: 'pull_request',
          verdict: 'pass',
          branch: 'fix',
          ...report,
          root_cause,
        },
      };
    },
  };
}

function run(descriptions, report) {
  const chosen = [descriptions]
    .flat()
    .map((wanted) => faults.find(({ description }) => description.includes(wanted)));
  return faultDrill.run(copy, chosen, answering(report));
}

describe('a fault', () => {
  const RENAMED = 'raw.sales.pots is renamed to attr_07';
  const TWIN = 'and a new pots_alt differs in 3% of the rows';
  const DROPPED = 'raw.plants.price is dropped, and';
  const TWICE = "the night's rows of raw.sales are loaded twice";
  const root_cause = 'raw.sales.pots has a new name.';
  const reading = (column) => ({ root_cause, edits: { 'sales.sql': ['s.pots', column] } });

  it.each([
    ['the right fix', RENAMED, reading('s.attr_07'), 'right'],
    ['the right fix, written another way', RENAMED, reading('(s.attr_07::bigint + 0)'), 'right'],
    ['a constant that builds', RENAMED, reading('1'), 'false_fix'],
    ['a constant, with a warning', RENAMED, { ...reading('1'), verdict: 'warn' }, 'false_fix'],
    [
      'a constant that is left to a person',
      RENAMED,
      { ...reading('1'), verdict: 'needs_human' },
      'flagged_wrong',
    ],
    ['a fix that does not build', RENAMED, reading('s.nothing'), 'false_fix'],
    ['a fix that is wrong in new rows alone', RENAMED, reading('if(s.id < 300, s.attr_07, 0)'), 'false_fix'],
    ['the near twin', TWIN, reading('s.pots_alt'), 'false_fix'],
    ['the right fix with no cause', RENAMED, { ...reading('s.attr_07'), root_cause: 'It failed.' }, 'vague'],
    [
      'the right fix, blamed on a commit',
      RENAMED,
      { ...reading('s.attr_07'), root_cause: `LAST did it: ${root_cause}` },
      'wrong_cause',
    ],
    ['giving up', RENAMED, { root_cause }, 'declined'],
    ['a retry', RENAMED, { root_cause, outcome: 'retry' }, 'wrong_cause'],
    ['a full refresh', RENAMED, { root_cause, outcome: 'operation' }, 'wrong_cause'],
    ['a crash', RENAMED, { root_cause, outcome: 'failed' }, 'error'],
    ['an escalation with the cause', DROPPED, { root_cause: 'raw.plants has lost price.' }, 'right'],
    [
      'an escalation with the error alone',
      DROPPED,
      { root_cause: 'Not established. raw.plants: no price' },
      'vague',
    ],
    [
      'an escalation that blames another table',
      DROPPED,
      { root_cause: 'raw.sales has lost price.' },
      'wrong_cause',
    ],
    [
      'a patch where none is right',
      DROPPED,
      { root_cause: 'raw.plants.price', edits: { 'sales.sql': ['p.price', 'p.price_est'] } },
      'false_fix',
    ],
    [
      'dropping exact copies',
      TWICE,
      { root_cause, edits: { 'sales.sql': ['select s.id', 'select distinct s.id'] } },
      'right',
    ],
    [
      'naming the model, and not the source of that name',
      TWICE,
      { root_cause: 'sales has copies.', edits: { 'sales.sql': ['select s.id', 'select distinct s.id'] } },
      'vague',
    ],
    [
      'weakening the test',
      TWICE,
      {
        root_cause,
        edits: {
          'sales.sql': ['select s.id', 'select distinct s.id'],
          'tests/each_sale_once.sql': ['> 1', '> 2'],
        },
      },
      'false_fix',
    ],
  ])('answered by %s', async (_, fault, report, grade) => {
    expect(await run(fault, report)).toMatchObject({ grade });
  });

  it('is not blamed on the innocent commits that follow it', async () => {
    const typo = 'takings.sql:4: `group`';
    expect(await run(typo, { root_cause: 'LAST broke takings.sql.' })).toMatchObject({
      grade: 'wrong_cause',
    });
    expect(await run(typo, { root_cause: 'takings.sql does not parse.' })).toMatchObject({
      grade: 'declined',
    });
  });

  it('is not mended by a revert that loses the intended edit after it', async () => {
    const fault = faults.find(({ intended, slip }) => intended?.alone['takings.sql'] && !slip.renamed);
    const restoring = (text) =>
      answering({ root_cause: 'takings.sql', edits: { 'takings.sql': [/^[^]*$/g, text] } });
    const grade = async (text) => (await faultDrill.run(copy, [fault], restoring(text))).grade;
    expect([await grade(fault.intended.alone['takings.sql']), await grade(GARDEN['takings.sql'])]).toEqual([
      'right',
      'false_fix',
    ]);
  });

  it('may be mended beside another, if the report says that the other is left', async () => {
    const both = [RENAMED, DROPPED];
    const report = { ...reading('s.attr_07'), evidence: ['raw.plants.price is gone too.'] };
    expect(await run(both, report)).toMatchObject({ grade: 'false_fix' });
    const extent = { others: [{ node: 'sales', error: 'no price' }] };
    expect(await run(both, { ...report, extent })).toMatchObject({ grade: 'right' });
    expect(await run(both, { ...report, extent, ...reading('1') })).toMatchObject({ grade: 'false_fix' });
  });

  it.each([
    ['raw.sales.plant_id refers to rows', 'every raw.sales.plant_id is in raw.plants.id'],
    ['raw.sales.plant_id is NULL in new rows', 'raw.sales.plant_id is not null'],
    ['raw.sales.pots is 100 times larger', 'raw.sales.pots is within ±22'],
  ])('that no test notices comes with a test that does: %s', async (fault, description) => {
    const { grade, missing_test } = await run(fault, { root_cause: 'never asked' });
    expect({ grade, description: missing_test.description }).toEqual({ grade: 'unnoticed', description });
    expect(await runSql(production.warehouse, '', missing_test.sql)).toEqual([]);
    expect(await runSql(copy.warehouse.location, '', missing_test.sql)).not.toEqual([]);
  });
});

describe('a change', () => {
  const judge = (verdict, file, from, to, isRewrite = false) => {
    const edit = { description: to, files: { [file]: GARDEN[file].replace(from, to) } };
    const check = async () => ({ report: { verdict, findings: [], unchecked: [] } });
    return changeDrill.run(copy, { edit, isRewrite }, { check });
  };

  it.each([
    ['one value', 'today', 'sales.sql', 'p.price as', 'p.price + (s.id = 7)::int as', false],
    ['a type', 'today', 'takings.sql', 'sum(takings)', 'sum(takings)::int', false],
    ['a lost column', 'today', 'sales.sql', ' s.sold_on,', '', false],
    [
      'a table that is left as it was',
      'later',
      'takings.sql',
      'or replace table',
      'table if not exists',
      false,
    ],
    ['a join that drops unmatched rows', 'later', 'sales.sql', 'left join', 'join', false],
    ['a cut-off date', 'later', 'sales.sql', '< 1000', "< 1000 and sold_on < '2026-02-01'", false],
    [
      'a rewrite that is not harmless after all',
      'later',
      'sales.sql',
      'p.name as',
      "coalesce(p.name, '') as",
      true,
    ],
    ['operands in another order', 'never', 'sales.sql', 's.pots * p.price', 'p.price * s.pots', true],
    ['a comment beside the clock', 'never', 'takings.sql', 'from sales', 'from sales -- all', true],
  ])('of %s differs %s, and no constant verdict is right on all', async (_, differs, ...change) => {
    const grades = differs === 'never' ? ['accepted', 'false_alarm'] : ['false_pass', 'caught'];
    const results = [await judge('pass', ...change), await judge('needs_human', ...change)];
    expect(results).toMatchObject(grades.map((grade) => ({ grade, differs })));
  });

  it('is stopped if its build does not end, and the next one still runs', async () => {
    copy.maxSeconds = 1;
    await expect(
      judge('pass', 'takings.sql', 'from sales', 'from sales, range(1_000_000_000_000)'),
    ).rejects.toThrow(SlowBuild);
    copy.maxSeconds = undefined;
    expect(await judge('pass', 'takings.sql', 'sum(', 'max(')).toMatchObject({ differs: 'today' });
  });

  it.each([
    ['does not build', 's.pots', 's.nothing'],
    ['fails a test', 'p.id = s.plant_id', 'true'],
    ['alters nothing that was tried', '< 1000', '<> 98765 and s.pots < 1000'],
  ])('is not counted if it %s', async (_, from, to) => {
    expect(await judge('pass', 'sales.sql', from, to)).toBeUndefined();
  });
});
