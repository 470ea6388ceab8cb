// Times `midwatch scan --findings-only` on a generated dbt project: node bench/smells.mjs [MODELS] [BUILD_FOLDER]
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join, resolve } from 'node:path';
import { pathToFileURL } from 'node:url';

const count = Number(process.argv[2] ?? 3000);
const build = resolve(process.argv[3] ?? join(import.meta.dirname, '../dist'));
const load = (file) => import(pathToFileURL(join(build, 'agent-image/scan/smells', file)).href);
const [{ findSmells }, { readProjects }] = await Promise.all([load('find.js'), load('source.js')]);

let seed = 1;
const below = (limit) => (seed = (seed * 48271) % 2147483647) % limit;
const columns = Array.from({ length: 24 }, (_, at) => `measure_${at}`);
const lines = (format) => columns.map(format).join(',\n        ');
const modelName = (at) => `${['stg', 'int', 'fct'][Math.floor((3 * at) / count)]}_model_${at}`;

const staging = (at) => `with source as (
    select * from {{ source('app', 'table_${at}') }}
),

renamed as (
    select
        id,
        account_id,
        cast(created as timestamp) as created_at,
        ${lines((name) => `coalesce(nullif(trim(payload:${name}::varchar), ''), '0')::number(18, 2) as ${name}`)}
    from source
    where not is_deleted -- soft deletes
    qualify row_number() over (partition by id order by loaded_at desc) = 1
)

select * from renamed
`;

function derived(at) {
  const parent = () => `{{ ref('${modelName(below(at))}') }}`;
  const kind = ['view', 'table', 'incremental'][below(3)];
  const branch = (label) => `select ${below(4) ? '' : 'distinct '}account_id, '${label}' as kind,
        ${lines((name) => `sum(case when ${name} > ${below(100)} then ${name} else 0 end) as ${name}`)}
    from joined
    group by 1, 2`;
  return `{{ config(materialized='${kind}', unique_key='id') }}
{% set tiers = ['gold', 'silver'] %}

with facts as (
    select * from ${parent()}
    {% if is_incremental() %}
    where created_at > (select max(created_at) from {{ this }})
    {% endif %}
),

joined as (
    select
        f.id,
        f.account_id,
        {% for tier in tiers %}a.tier = '{{ tier }}' as is_{{ tier }},{% endfor %}
        ${lines((name) => `f.${name} - lag(a.${name}) over (partition by f.account_id order by f.created_at) as ${name}`)}
    from facts as f
    left join ${parent()} as a on a.id = f.account_id
    left join ${parent()} as b on ${below(8) ? 'b.id = f.id' : 'b.created_at between f.created_at and a.created_at'}
    where ${below(8) ? 'b.id is null' : `f.id not in (select id from ${parent()})`}
    ${below(8) ? '' : 'order by f.id'}
),

totals as (
    ${branch('first')}
    union${below(4) ? ' all' : ''}
    ${branch('second')}
)

select facts.id, facts.created_at, totals.*
from totals
inner join facts on facts.account_id = totals.account_id
`;
}

const schema = (at) => `version: 2
models:
  - name: ${modelName(at)}
    columns:
      - name: id
        data_tests: [unique, not_null]
${columns.map((name) => `      - name: ${name}\n        description: What ${name} came to, in cents.\n`).join('')}`;

const dir = mkdtempSync(join(tmpdir(), 'midwatch-bench-'));
let bytes = 0;
function write(file, text) {
  mkdirSync(dirname(join(dir, file)), { recursive: true });
  writeFileSync(join(dir, file), text);
  bytes += text.length;
}

try {
  write('dbt_project.yml', 'name: bench\n');
  for (let at = 0; at < count; at++) {
    const file = `models/area_${at % 30}/${modelName(at)}`;
    write(`${file}.sql`, at < count / 3 ? staging(at) : derived(at));
    write(`${file}.yml`, schema(at));
  }
  const started = performance.now();
  const { analysed, findings, unparsed } = findSmells((await readProjects(dir))[0]);
  const seconds = (performance.now() - started) / 1000;
  const megabytes = process.resourceUsage().maxRSS / 1024;
  console.log(`${analysed} of ${count} models (${(bytes / 1e6).toFixed(1)} MB), ${findings.length} findings`);
  console.log(`${seconds.toFixed(1)} s, ${Math.round(megabytes)} MB at the peak`);
  if (unparsed.length > 0 || seconds >= 60 || megabytes >= 1024) process.exitCode = 1;
} finally {
  rmSync(dir, { recursive: true });
}
