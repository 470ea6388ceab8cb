import { beforeAll, describe, expect, it } from 'vitest';
import type { Proof } from '../../lib/contracts/proof.js';
import { dbtProject, LIBRARY } from '../support/dbt-project.js';
import { objections, type Patch, proveEach } from '../support/proofs.js';

const PROJECT = `${LIBRARY['dbt_project.yml']}vars: {sample: 10}\n`;
const FEES = `select id, {{ doubled('hours') }} as fee, {{ function('capped') }}(hours) as due, date '2024-01-01' + id as lent_on
  from {{ ref('loans') }} where true
  {% if target.name == 'dev' %} and id < {{ var('sample') }} {% else %} and id >= 0 {% endif %}`;
const MACROS = `{% macro doubled(x) %}{{ x }} * 2{% endmacro %}
{% macro purge() %}{% do run_query('delete from raw.loans where days > 900') %}{% endmacro %}
{% macro duckdb__scalar_function_sql(target) %}create or replace macro {{ target.render() }}(h) as {{ model.compiled_code }}{% endmacro %}`;
const SEMANTIC = `semantic_models:
  - name: charges
    model: ref('fees')
    defaults: {agg_time_dimension: lent_on}
    entities: [{name: charge, type: primary, expr: id}]
    dimensions: [{name: lent_on, type: time, type_params: {time_granularity: day}}]
    measures: [{name: charged, agg: sum, expr: fee}, {name: owed, agg: sum, expr: due}]
metrics:
  - {name: income, label: Income, type: simple, type_params: {measure: charged}}
  - {name: debt, label: Debt, type: simple, type_params: {measure: owed}}
  - {name: net, label: Net, type: derived, type_params: {expr: income - debt, metrics: [{name: income}, {name: debt}]}}
saved_queries:
  - {name: debts, query_params: {metrics: [debt]}}
`;
const FILES = {
  'dbt_project.yml': PROJECT,
  'macros/all.sql': MACROS,
  'functions/capped.sql': 'least(h, 1000)',
  'functions/all.yml':
    'functions: [{name: capped, arguments: [{name: h, data_type: int}], returns: {data_type: int}}]',
  'models/fees.sql': FEES,
  'models/branches.sql': "select distinct branch_id from {{ ref('loans') }}",
  'models/old.sql': '{{ config(enabled=false) }} select 1 as id',
  'models/metricflow_time_spine.sql': "select date '2024-01-01' as date_day",
  'models/semantic.yml': SEMANTIC,
};

/** Each patch makes several unrelated edits, since a build is slow. */
const PATCHES = {
  harmless: {
    'macros/all.sql': `${MACROS.replace('{{ x }} * 2', '{% if x %}2 * {{ x }}{% endif %}')}{# Fees #}{% macro spare() %}1{% endmacro %}`,
    'models/fees.sql': FEES.replace('id >= 0', 'id > -1'),
    'functions/capped.sql': 'least(1000, h)',
    'models/branches.sql': null,
    'models/marts/offices.sql': `{{ config(alias='branches') }} ${FILES['models/branches.sql']}`,
    'models/semantic.yml': SEMANTIC.replace('label: Income', 'label: Fees, description: All fees'),
    'analyses/count.sql': 'select 1',
    'dbt_project.yml': `${PROJECT}version: '2.0.0'\n`,
  },
  unmeasured: {
    'macros/all.sql': MACROS.replace('900', '9'),
    'models/fees.sql': FEES.replace('id < ', 'id > '),
    'models/old.sql': FILES['models/old.sql'].replace('1', '2'),
    'models/branches.sql': `{{ config(alias='offices', grants={'select': []}) }} ${FILES['models/branches.sql']}`,
    'models/semantic.yml': SEMANTIC.replace('charged, agg: sum', 'charged, agg: max'),
    'dbt_project.yml': `${PROJECT.replace('10', '20')}query-comment: loans\n`,
  },
  measured: {
    'models/fees.sql': FEES.replace('as fee', 'as price'),
    'functions/capped.sql': 'least(h, 500)',
    'models/branches.sql': `{{ config(post_hook='delete from raw.visits where id < 3') }} ${FILES['models/branches.sql']}`,
  },
} satisfies Record<string, Patch>;

describe('a change to a dbt project', () => {
  let proofs: Record<string, Proof>;
  let withoutData: Record<string, Proof>;
  beforeAll(async () => {
    const project = dbtProject(FILES, {
      load: 'create table raw.visits as select n as id from range(9) t (n)',
    });
    proofs = await proveEach(project, PATCHES, {});
    withoutData = await proveEach(project, { measured: PATCHES.measured }, { withoutData: true });
  }, 400_000);

  it('passes when it builds the same', () => {
    expect(objections(proofs.harmless)).toEqual([]);
  });

  it('gets one finding for each edit that no table shows', () => {
    expect(objections(proofs.unmeasured)?.sort()).toEqual(
      [
        /^redefined-term: The measure charged of charges is redefined: agg goes from `sum` to `max`. That alters income, net\.$/,
        /^removed-model: main.branches is no longer written.* main.offices/,
        /^unchecked-values: The change edits old, .* disabled/,
        /^unchecked-values: The change edits the macro purge, .* operation/,
        /^unchecked-values: The variable sample changes, and fees reads it/,
        /^unchecked-values: models\/fees.sql changes the code under `{% if target.name == 'dev' %}`/,
        /^unseen-inputs: The change to query-comment/,
        /^unseen-inputs: The setting grants of branches/,
      ].map((finding) => expect.stringMatching(finding)),
    );
  });

  it('names the metrics of a redefined measure as consumers', () => {
    const distorted = proofs.unmeasured?.consumers?.filter(({ impact }) => impact === 'distorted');
    expect(distorted?.map(({ name }) => name).sort()).toEqual(['charges', 'income', 'net']);
  });

  it('measures a function through its callers, and names the metrics that read each column', () => {
    const impacts = (proof?: Proof) =>
      Object.fromEntries(proof?.consumers?.map(({ name, impact }) => [name, impact]) ?? []);
    expect(objections(proofs.measured)).toEqual(
      expect.arrayContaining([
        expect.stringMatching(/fees.due changes/),
        expect.stringMatching(/hooks of branches/),
        expect.stringMatching(/^lost-rows: .*raw.visits.* 9 rows, 3 are removed/),
        expect.stringMatching(/^broken-consumer: charges, income, net break/),
      ]),
    );
    const broken = { charges: 'broken', income: 'broken', net: 'broken' };
    expect(impacts(proofs.measured)).toMatchObject({ ...broken, debt: 'distorted', debts: 'distorted' });
    expect(impacts(withoutData.measured)).toMatchObject(broken);
    expect(objections(withoutData.measured)).toContainEqual(
      expect.stringMatching(/The function capped changes/),
    );
  });
});
