import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { maskJinja } from '../../../agent-image/sql/jinja-mask.js';
import { parseStatements } from '../../../agent-image/sql/parser.js';
import { parseTableCall } from '../../../agent-image/sql/table-calls.js';

const squeezed = (sql: string) => sql.replaceAll(/\s+/g, ' ').trim();

describe('the Jinja mask', () => {
  const model = `{{ config(materialized='incremental') }} {# a note #}
    select {{ cents('a') }} as a, {{ var('b') }} as b from{{ ref('pkg', 'Orders', v=2) }}
    join {{ source('app', 'users') }} using (id)
    {% if is_incremental() %} where id > (select max(id) from {{ this }}) {% endif %}`;

  it.each(['duckdb', 'snowflake', 'postgresql', 'bigquery', 'databricks'] as const)(
    'gives SQL that parses as %s',
    (grammar) => expect(parseStatements(maskJinja(model).sql, grammar)).toHaveLength(1),
  );

  it('says what each stand-in is', () => {
    const { sql, standIns } = maskJinja(model);
    expect(standIns.map(({ kind, call }) => [kind, call?.name])).toEqual([
      ['macro', undefined],
      ['value', undefined],
      ['ref', 'Orders'],
      ['source', 'app.users'],
      ['this', undefined],
    ]);
    expect(standIns.map(({ start, end }) => sql.slice(start, end).trim())).toEqual(
      standIns.map(({ name }) => name),
    );
    expect(new Set(standIns.map(({ name }) => name)).size).toBe(5);
  });

  it.each([
    ['{% if is_incremental() %} a {% else %} b {% endif %}', 'b', []],
    ['{% if not is_incremental() %} a {% elif x %} b {% endif %}', 'a', []],
    ['{% if is_incremental() %} a {% elif x %} b {% endif %}', 'b', ['unknown']],
    ['{% if x %} a {% endif %}', 'a', ['optional']],
    ['{% if x %} a {% else %} b {% endif %}', 'a', ['unknown']],
    ['{% for x in y %} a {% endfor %}', 'a', ['unknown']],
    ['{% call wrap() %} a {% endcall %}', '', ['unknown']],
    ['{% snapshot s %} a {% endsnapshot %}', 'a', []],
  ])('renders %s for a full refresh', (template, sql, gaps) => {
    const masked = maskJinja(template, { isIncremental: false });
    expect([squeezed(masked.sql), masked.gaps.map(({ kind }) => kind)]).toEqual([sql, gaps]);
  });

  it.each(['{{ a', '{% if a %}', '{% endif %}'])('says that Jinja refuses %s', (template) =>
    expect(maskJinja(template).error?.at).toBe(0),
  );

  it('keeps the offsets of any text', () => {
    const pieces = "{{ }} {% %} {# #} if else endif raw ref('a') ' x 😀 \n".split(' ');
    const texts = fc.array(fc.constantFrom(...pieces, ' ')).map((parts) => parts.join(''));
    fc.assert(
      fc.property(texts, (text) => maskJinja(text).sql.length === text.length),
      { seed: 1, numRuns: 500 },
    );
  });
});

it.each([
  ["ref('a')", 'a'],
  ['{{- ref("p", "a", version=2) -}}', 'a'],
  ["source(source_name='s', table_name='t')", 's.t'],
  ["{{ ref('a' ~ b) }}", undefined],
  ["{{ ref('a') }} x", undefined],
  ['orders', undefined],
])('reads the table call %s', (text, name) => expect(parseTableCall(text)?.name).toBe(name));
