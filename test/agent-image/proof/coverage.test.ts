import { describe, expect, it } from 'vitest';
import { Lineage } from '../../../agent-image/lineage/lineage.js';
import { parseManifest } from '../../../agent-image/pipelines/dbt/manifest.js';
import { Graph, type Node } from '../../../agent-image/pipelines/graph.js';
import { assessModel } from '../../../agent-image/proof/consumers/impact.js';
import {
  findWritingJinja,
  listBranches,
  listEnvironmentChoices,
} from '../../../agent-image/proof/coverage/jinja-branches.js';
import { diffObjects } from '../../../agent-image/proof/coverage/objects.js';
import { projectFileFacts } from '../../../agent-image/proof/coverage/project-file.js';
import { semanticFacts } from '../../../agent-image/proof/coverage/semantics.js';
import { findUncheckedSettings } from '../../../agent-image/proof/coverage/settings.js';
import type { WarehouseObject } from '../../../agent-image/sandbox/objects.js';
import { duckdbDialect } from '../../../agent-image/warehouses/duckdb/dialect.js';
import type { TableChange } from '../../../lib/contracts/proof.js';

const relation = { database: 'db', schema: 'main', name: 'loans' };
const LOANS: Node = {
  id: 'loans',
  name: 'loans',
  kind: 'model',
  relation,
  parents: [],
  fingerprint: '',
  keys: [],
};

describe("a model's settings", () => {
  const withSettings = (materialization: string, settings: object): Node => ({
    ...LOANS,
    materialization,
    settings: JSON.stringify(Object.entries({ materialized: materialization, ...settings })),
  });

  it.each([
    ['table', { cluster_by: 'id' }, { cluster_by: false }],
    ['table', { some_new_option: 1 }, { some_new_option: true }],
    ['incremental', { unique_key: 'id' }, { unique_key: true }],
    ['incremental', { on_schema_change: 'fail' }, {}],
    ['incremental', { full_refresh: false }, {}],
    ['incremental', { full_refresh: true, lookback: 3 }, { full_refresh: true, lookback: true }],
    ['snapshot', { unique_key: 'id', strategy: 'check' }, { unique_key: true, strategy: true }],
    ['seed', { column_types: { id: 'int' } }, { column_types: true }],
  ])('of a %s that gains %j leave %j unchecked', (materialization, settings, unchecked) => {
    const found = findUncheckedSettings(
      withSettings(materialization, {}),
      withSettings(materialization, settings),
    );
    expect(Object.fromEntries(found)).toEqual(unchecked);
  });

  it('do not show what a custom materialization does', () => {
    const changeTo = (materialization: string) => [
      ...findUncheckedSettings(withSettings('table', {}), withSettings(materialization, {})).keys(),
    ];
    expect([changeTo('view'), changeTo('insert_by_period')]).toEqual([[], ['materialized']]);
  });
});

it.each([
  [{ version: '2', models: { a: 1 }, flags: { use_colors: false }, vars: { unread: 1 } }, []],
  [{ 'query-comment': 'x' }, ['unseen_inputs']],
  [{ dispatch: [], flags: { fail_fast: true }, 'new-key': 1 }, Array(3).fill('unchecked_values')],
])('rates %j in dbt_project.yml', (keys, conditions) => {
  const project = { graph: new Graph([LOANS]) };
  const facts = projectFileFacts({ before: project, after: project }, 'dbt_project.yml', {}, keys);
  expect(facts.map(({ condition }) => condition)).toEqual(conditions);
});

describe('a template', () => {
  const keys = (source: string) => listBranches(source).map(({ key }) => key);

  it('has a branch for each body with code, whatever its layout and the branches inside it', () => {
    const source =
      '{% if a %} 1 {% for x in y %} 2 {% endfor %} {% elif b %} {# none #} {% else %} 3 {% endif %}';
    expect(listBranches(source).map(({ tag }) => tag)).toEqual([
      '{% for x in y %}',
      '{% if a %}',
      '{% else %}',
    ]);
    const edited = keys(source.replace('2', '4').replace(' 3 ', '\n3 -- three\n'));
    expect(edited.map((key) => keys(source).includes(key))).toEqual([false, true, true]);
  });

  it('has none for an incremental run, for `execute`, or for a guard that only raises', () => {
    const source = `{% if is_incremental() %} 1 {% else %} 2 {% endif %} {% if execute %} 3 {% endif %}
      {% if not x %}{{ exceptions.raise_compiler_error('x') }}{% endif %}`;
    expect(keys(source)).toEqual([]);
  });

  it('chooses by its environment in a block, an expression or an assignment', () => {
    const source = `{% if var("a") %}{% endif %}{{ 1 if target.name else 2 }}{% set d = target.name == 'dev' %}
      {{ var('b') }}{% if loop.last %}{% endif %}`;
    expect(listEnvironmentChoices(source)).toHaveLength(3);
  });

  it('writes only if it runs a statement that can', () => {
    const running = (sql: string) =>
      findWritingJinja(`{% set q %}${sql}{% endset %}{% do run_query(q) %} select 1`);
    expect(running('select distinct kind from loans')).toBeUndefined();
    expect(running('drop schema archive')).toContain('drop schema archive');
  });
});

it('reports a dropped schema once, and tells the overloads of a function apart', () => {
  const object = (
    kind: WarehouseObject['kind'],
    schema: string,
    name: string,
    more = {},
  ): WarehouseObject => ({ kind, database: 'db', schema, name, ...more });
  const kept = [object('table', 'main', 't'), object('function', 'main', 'f', { definition: '[a] a' })];
  const before = [
    ...kept,
    object('function', 'main', 'f', { definition: '[a, b] b' }),
    object('schema', 'old', ''),
    object('table', 'old', 'u'),
    object('constraint', 'old', 'u', { part: 'UNIQUE(id)' }),
  ];
  const differences = diffObjects(before, [...kept, object('view', 'main', 'added')]);
  expect(differences.map((each) => [each.before.kind, each.after !== undefined])).toEqual([
    ['function', true],
    ['schema', false],
  ]);
});

describe('the semantic layer', () => {
  const entry = (type: string, name: string, parents: string[], more: object) => ({
    [`${type}.p.${name}`]: {
      unique_id: `${type}.p.${name}`,
      resource_type: type,
      name,
      package_name: 'p',
      original_file_path: 'a.yml',
      depends_on: { nodes: parents },
      ...more,
    },
  });
  /** In the form of dbt 1.12, where a metric needs no measure. */
  const project = (town: string) => {
    const manifest = {
      metadata: { project_name: 'p' },
      macros: {},
      nodes: { ...entry('model', 'loans', [], {}), ...entry('model', 'branches', [], {}) },
      semantic_models: {
        ...entry('semantic_model', 'loans', ['model.p.loans'], {
          entities: [{ name: 'branch', expr: 'branch_id' }],
          dimensions: [{ name: 'lent_on' }, { name: 'shelf' }],
          defaults: { agg_time_dimension: 'lent_on' },
        }),
        ...entry('semantic_model', 'branches', ['model.p.branches'], {
          dimensions: [{ name: 'town', expr: town }],
        }),
      },
      metrics: entry('metric', 'local_hours', ['semantic_model.p.loans'], {
        type_params: { expr: 'hours', metric_aggregation_params: { semantic_model: 'loans', agg: 'sum' } },
        filter: { where_filters: [{ where_sql_template: "{{ Dimension('branch__town') }} = 'Ely'" }] },
      }),
    };
    return parseManifest(manifest, '.', duckdbDialect);
  };

  it("gives a metric the expressions of its own column, its time and its filter's join", () => {
    expect(project('city').graph.get('metric.p.local_hours')?.expressions).toEqual({
      'model.p.loans': ['hours', 'lent_on', 'branch_id'],
      'model.p.branches': ['city'],
    });
  });

  it('names a metric whose filter uses a redefined dimension, and ignores layout', () => {
    const changeTo = (town: string) =>
      semanticFacts({ before: project('city'), after: project(town) }).map(({ message }) => message);
    expect(changeTo('county')).toEqual([
      expect.stringMatching(/dimension town of branches .* alters local_hours/),
    ]);
    expect(changeTo(' CITY ')).toEqual([]);
  });
});

it.each<[string, boolean, Partial<TableChange>, string, RegExp]>([
  ['is the same', false, { rows: { added: 0, removed: 0, changed: 0 } }, 'safe', /alters none/],
  ['was not compared', true, {}, 'advisory', /not compared/],
  [
    'has new rows in a repair',
    true,
    { baseline: 'production', rows: { added: 5, removed: 0, changed: 0 } },
    'safe',
    /newly loaded data/,
  ],
  [
    'differs for no known reason',
    false,
    { rows: { added: 0, removed: 0, changed: 5 } },
    'advisory',
    /differ from the baseline/,
  ],
])('says so of a consumer that %s', (_, isRepair, measuredChange, impact, reason) => {
  const change: TableChange = {
    name: 'loans',
    materialization: 'table',
    rows_before: 9,
    rows_after: 9,
    added_columns: [],
    removed_columns: [],
    retyped_columns: [],
    ...measuredChange,
  };
  const effects = [{ node: LOANS, change, columns: [], altersRows: false }];
  const after = new Lineage(new Graph([LOANS]), [], 'duckdb');
  expect(assessModel({ isRepair, effects, after }, LOANS)).toMatchObject({
    impact,
    reason: expect.stringMatching(reason),
  });
});
