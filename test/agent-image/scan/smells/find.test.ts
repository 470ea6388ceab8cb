import { symlinkSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { expect, onTestFinished, test, vi } from 'vitest';
import { Repository } from '../../../../agent-image/repo/repository.js';
import { readProjectAt } from '../../../../agent-image/scan/smells/source.js';
import { printFindings } from '../../../../cli/shared/print-findings.js';
import { openGit } from '../../../../lib/util/git.js';
import { tempDir, tempRepo } from '../../../support/repo.js';
import { dbtFiles, scan, scanModel, withRefs } from './projects.js';

const SMELLY = 'select distinct id from @orders group by id';
const META = 'meta: {midwatch: {ignore: [redundant-distinct]}}';

test('an id depends on the code, not its position, case or comments', () => {
  const findingId = (sql: string) => scanModel(sql).findings[0]?.id;
  expect(findingId("-- why\r\n\r\nSELECT DISTINCT\n  id /* key */ from {{ref('orders')}} group by id")).toBe(
    findingId(SMELLY),
  );
  expect(findingId(SMELLY.replace('orders', 'people'))).not.toBe(findingId(SMELLY));
  const twice = scanModel(`select * from (${SMELLY}) a join (${SMELLY}) b using (id)`).findings;
  expect(new Set(twice.map(({ id }) => id)).size).toBe(2);
});

test.each<Record<string, string>>([
  { 'models/m.sql': `${SMELLY} -- midwatch: ignore redundant-distinct since it is cheap` },
  { 'models/m.sql': `-- midwatch: ignore or-join, redundant-distinct\n-- more\n${SMELLY}` },
  { 'models/m.sql': `${SMELLY}\n{# midwatch: ignore-file redundant-distinct #}` },
  { 'models/m.sql': `{{ config(meta={'midwatch': {'ignore': ['redundant-distinct']}}) }} ${SMELLY}` },
  { 'models/m.yml': `models: [{name: m, config: {${META}}}]` },
  { 'dbt_project.yml': `name: shop\nmodels: {shop: {+${META}}}` },
  { 'macros/any.sql': '-- midwatch: ignore-project redundant-distinct' },
])('%j suppresses', (files) => {
  const all = Object.entries({ 'models/m.sql': SMELLY, ...files }).map(([file, text]) => [
    file,
    withRefs(text),
  ]);
  expect(scan(dbtFiles(Object.fromEntries(all)))).toMatchObject({ findings: [], suppressed: 1 });
});

test('a comment covers only its own line, and a misspelt rule is reported', () => {
  expect(scanModel(`select 1 -- midwatch: ignore redundant-distinct\nunion all ${SMELLY}`).suppressed).toBe(
    0,
  );
  expect(scanModel(`-- midwatch: ignore distinct\n${SMELLY}`).findings).toMatchObject([
    { rule: 'redundant-distinct', line: 2 },
    { rule: 'unknown-rule', line: 1 },
  ]);
  const project = 'name: shop\nmodels:\n  +meta: {midwatch: {ignore: nope}}';
  expect(scan(dbtFiles({ 'dbt_project.yml': project })).findings).toMatchObject([
    { file: 'dbt_project.yml', line: 3 },
  ]);
});

test.each([
  ['select a,\nfrom t where', 'line 2: expected a value but found the end'],
  ['select (a from t', 'expected `)`'],
  ['selec a from t', 'expected SELECT'],
  ['{% if x %} select 1', "Jinja's `if` is not closed"],
  ['{{ dbt_utils.union_relations([]) }}', 'a macro writes the whole query'],
  [`select ${'('.repeat(5000)}1${')'.repeat(5000)}`, 'nests more than'],
  [`select ${'1, '.repeat(400_000)}1`, 'more than 1,000,000 characters'],
])('broken model %# is reported, and the rest are analysed', (sql, reason) => {
  expect(scanModel(sql)).toMatchObject({
    analysed: 5,
    unparsed: [{ file: 'models/m.sql', reason: expect.stringContaining(reason) }],
  });
});

test('broken YAML is reported, and a disabled model is left out', () => {
  const result = scan(
    dbtFiles({ 'models/bad.yml': 'a: [', 'models/off.sql': '{{ config(enabled=false) }} nonsense' }),
  );
  expect(result).toMatchObject({ analysed: 5, unparsed: [{ file: 'models/bad.yml' }] });
});

test('a model that only calls a project macro is analysed with it inlined, and not rewritten', () => {
  const macro = '{% macro ids(of) %} select distinct id from {{ of }} group by id {% endmacro %}';
  const { findings } = scan(
    dbtFiles({ 'macros/ids.sql': macro, 'models/m.sql': "\n{{ ids(ref('orders')) }}" }),
  );
  expect(findings).toMatchObject([{ line: 2, reason: expect.stringContaining('In the macro `ids`') }]);
  expect(findings[0]?.rewrite).toBeUndefined();
});

test('no text makes the parser or a rule throw or hang', () => {
  const pieces =
    `select distinct from where group by order union all with as ( ( ) ) , , . * a b t 1 'x' " ' = < not in
    and or case when then end left join on using over :: : [ ] { } ; $$ -- /* // {{ }} {% %} {# {{x}} {{ref('t')}}
    {%if(x)%} {%else%} {%endif%} create task table view merge into insert begin declare if values pivot`.split(
      /\s+/,
    );
  const soup = fc
    .array(fc.constantFrom(...pieces), { maxLength: 30, size: 'max' })
    .map((all) => all.join(' '));
  const valid = withRefs(
    `with c as ( ${SMELLY} order by 1 ) select c.id from c left join t on t.id = c.id where c.id not in ( select 1 ) union select 2`,
  ).split(' ');
  const damaged = fc
    .tuple(fc.nat(valid.length), fc.nat(2), fc.constantFrom('', ...pieces))
    .map(([at, dropped, piece]) => valid.toSpliced(at, dropped, piece).join(' '));
  fc.assert(
    fc.property(fc.oneof(fc.string({ unit: 'binary' }), soup, damaged), (text) => {
      for (const files of [{ 'dbt_project.yml': '', 'models/m.sql': text }, { 'm.sql': `${text}` }] as Record<
        string,
        string
      >[]) {
        const { analysed, unparsed } = scan(files);
        expect(analysed + unparsed.length).toBe(1);
        expect(unparsed[0]?.reason ?? '').not.toContain('midwatch failed');
      }
    }),
    { seed: 1, numRuns: 1500 },
  );
});

test('a revision is read exactly, without links, secrets or other folders', async () => {
  const files = {
    'p[1]/a.sql': '\uFEFFselect\r\n\r\n1\r\n',
    'p[1]/m/b é.SQL': 'select 2',
    'p[1]/c.yml': '',
    'p[1]/d.yaml': '\n\n',
  };
  const repo = tempRepo({
    ...files,
    'p[1]/profiles.yml': 'password: x',
    'p[1]/x.md': 'x',
    'p1/e.sql': 'select 3',
  });
  symlinkSync('profiles.yml', join(repo.dir, 'p[1]/link.yml'));
  const revision = repo.commit({});
  const repository = Object.assign(Object.create(Repository.prototype) as Repository, {
    git: openGit(repo.dir),
    listings: new Map(),
  });
  expect(Object.fromEntries((await readProjectAt(repository, revision, 'p[1]')).files)).toEqual(files);
  expect((await readProjectAt(repository, revision, '.')).files.size).toBe(5);
  expect((await readProjectAt(repository, revision, 'none')).files.size).toBe(0);
});

test('every project under a folder is printed as text, JSON and SARIF', async () => {
  const dir = tempDir({
    'a b/dbt_project.yml': 'name: a',
    'a b/models/m.sql': withRefs(SMELLY),
    'a b/dbt_packages/x/dbt_project.yml': 'name: x',
    'a b/dbt_packages/x/models/m.sql': withRefs(SMELLY),
    'sql/broken.sql': 'create table t as select from',
  });
  const log = vi.spyOn(console, 'log').mockImplementation(() => {});
  onTestFinished(() => log.mockRestore());
  async function printed(format: 'text' | 'json' | 'sarif') {
    log.mockClear();
    await printFindings(dir, { format });
    return log.mock.calls.join('\n');
  }
  expect(await printed('text')).toMatch(
    /a b\/models\/m.sql\n {2}line 1 {2}redundant-distinct[^]*sql\/broken.sql: line 1[^]*1 finding in 1 file/,
  );
  expect(JSON.parse(await printed('json'))).toMatchObject({
    analysed: 1,
    findings: [{ has_rewrite: true }],
    unparsed: [{}],
  });
  expect(JSON.parse(await printed('sarif')).runs[0]).toMatchObject({
    results: [
      {
        ruleId: 'redundant-distinct',
        locations: [{ physicalLocation: { artifactLocation: { uri: 'a%20b/models/m.sql' } } }],
      },
    ],
    invocations: [{ toolExecutionNotifications: [{ level: 'warning' }] }],
  });
  await expect(printFindings(tempDir(), { format: 'text' })).rejects.toThrow('no .sql files');
});
