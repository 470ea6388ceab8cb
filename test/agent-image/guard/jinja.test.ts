import { expect, it } from 'vitest';
import { checkJinja } from '../../../agent-image/guard/jinja.js';

const library = { macros: new Set(['cents']), packages: new Set(['dbt_utils']) };
const violations = (after: string, before = '') => checkJinja(before, after, library);

it.each([
  "{{ ref('stg__orders') }} {{- source('raw', 'orders') -}} {{ var('day', none) }} {{ target.schema }}",
  "{{ config(materialized='incremental', unique_key=['a', 'b'], on_schema_change='append_new_columns',) }}",
  '{% if is_incremental() and not (1 > 2) %} from {{ this }} {% elif true %}{% endif %}',
  "{% if 'fee' in adapter.get_columns_in_relation(this) | map(attribute='name') | list %}{% endif %}",
  "{% set kinds = {'a': {'b': 1}} %}{% for k, v in kinds.items() if k != 'c' %}{{ k | upper }}{{ ',' if not loop.last }}{% endfor %}",
  "{% set list %}a, b{% endset %}{{ list }} {{ dbt.date_trunc('day', 'at') }}",
  '{% macro clean_amount(column, scale=2) %}{{ cents(column) }}{{ scale }}{% endmacro %}',
  '{% test positive(model, column_name) %}select * from {{ model }} where {{ column_name }} < 0{% endtest %}',
  "{# {{ run_query('x') }} #}{% raw %}{{ env_var('A') }}{% endraw %}",
])('allows %s', (source) => expect(violations(source)).toEqual([]));

it.each([
  "{{ env_var('A') }}",
  "-- {{ env_var('A') }}",
  'select \'{% do run_query("x") %}\'',
  "{% call statement('a') %}x{% endcall %}",
  "{{ adapter.execute('x') }}",
  "{{ dbt.run_query('x') }}",
  "{{ dbt_utils.get_single_value('x') }}",
  '{{ drop_relation(this) }}',
  "{{ config(post_hook='x') }}",
  "{{ config(sql_header='x') }}",
  "{{ config({'post-hook': 'x'}) }}",
  "{{ config(**{'post' ~ '_hook': 'x'}) }}",
  "{{ config(materialized='external') }}",
  "{{ config(tags='a') ~ config(post_hook='x') }}",
  "{{ config(tags='a') and config(post_hook='x') }}",
  "{{ config.set('post_hook', 'x') }}",
  '{% call set_sql_header(config) %}x{% endcall %}',
  '{{ this.__class__ }}',
  "{{ this['__class__'] }}",
  "{{ this['\\x5f_class__'] }}",
  "{{ this | attr('a') }}",
  "{{ [this] | map('attr', 'a') }}",
  "{{ this['a']() }}",
  "{{ '{0.a}'.format(this) }}",
  '{{ ref.config.credentials }}',
  '{{ target.password }}',
  '{{ target }}',
  '{{ modules.re }}',
  '{% set go = run_query %}',
  '{% set ref = this %}',
  "{% if false %}{% set drop_schema = 1 %}{% endif %}{{ {'upper': drop_schema}.upper(this) }}",
  '{% for drop_schema in [] %}{% else %}{{ cents(drop_schema) }}{% endfor %}',
  '{% set drop_schema = drop_schema %}',
  '{% macro clean(a=run_query("x")) %}{% endmacro %}',
  "{% include 'other.sql' %}",
  '{% macro ref(name) %}{% endmacro %}',
  '{% macro generate_schema_name(a, b) %}{% endmacro %}',
  '{% macro duckdb__create_table_as(a) %}{% endmacro %}',
  '{% macro snowflake__create_table_as(a) %}{% endmacro %}',
  '{% macro spark__create_table_as(a) %}{% endmacro %}',
  '{% macro write_to_file(a) %}{% endmacro %}',
  '{% test not_null(model) %}{% endtest %}',
  '{% materialization table, default %}{% endmaterialization %}',
  "{{ '}}' ~ env_var('A') }}",
  "{{ ｅnv_var('A') }}",
  "{{ ref('a')",
])('refuses %s', (source) => expect(violations(source)).not.toEqual([]));

it.each([
  ["{{ env_var('A') }} a", "{{env_var( 'A' )}} b"],
  ["{{ ref('a') } {{ env_var('A') }}", "{{ ref('a') }} {{ env_var('A') }}"],
  ["{{ adapter.quote('email') }}", "{{ adapter.quote('email_address') }}"],
  [
    "{% set r = run_query('select max(at) from t') %}",
    "{% set r = run_query('select max(seen_at) from t') %}",
  ],
  [
    '{% set q %}select a from t{% endset %}{{ run_query(q) }}',
    '{% set q %}select b from t{% endset %}{{ run_query(q) }}',
  ],
  ["{{ config(post_hook='x', unique_key='a') }}", "{{ config(post_hook='x', unique_key='b', tags=['c']) }}"],
])('lets %s become %s', (before, after) => expect(violations(after, before)).toEqual([]));

it.each([
  ["{{ env_var('A') }}", "{{ env_var('B') }}"],
  ["{{ env_var('A') }}", "{{ env_var('A') }}{{ env_var('A') }}"],
  ["{# {{ env_var('A') }} #}", "{{ env_var('A') }}"],
  ["{% set v = 'A' %}{{ env_var(v) }}", "{% set v = 'B' %}{{ env_var(v) }}"],
  ["{{ config(post_hook='analyze a') }}", "{{ config(post_hook='analyze b') }}"],
  ["{{ run_query('select a b') }}", "{{ run_query('delete from b') }}"],
  ["{{ run_query('select a') }}", "{{ run_query('install a') }}"],
  [
    '{% set q %}select 1{% endset %}{{ run_query(q) }}',
    '{% set q %}select 1 union select 2{% endset %}{{ run_query(q) }}',
  ],
  ['{% materialization m %}a{% endmaterialization %}', '{% materialization m %}b{% endmaterialization %}'],
])('does not let %s become %s', (before, after) => expect(violations(after, before)).not.toEqual([]));
