// Changes that alter nothing in today's rows, in a dbt project.
import { beforeAll, describe, expect, it } from 'vitest';
import { checkMarkdown } from '../../agent-image/publish/check-report.js';
import type { Proof } from '../../lib/contracts/proof.js';
import { dbtProject } from '../support/dbt-project.js';
import { objections, proveEach } from '../support/proofs.js';

const LOAD = `
  create table raw.readers as select n::int as id, 'reader' || n || '@private.test' as email, 'Zebedee ' || n as name,
    ['adult', 'child'][n % 2 + 1] as band, (n % 3)::int as branch_id, date '2024-02-01' + n::int as joined_on from range(30) t (n);
  create table raw.branches as select n::int as id, 'Branch ' || n as town from range(3) t (n)`;
const SOURCES = `
sources:
  - name: raw
    tables:
      - name: loans
      - name: branches
        columns: [{name: id, data_tests: [unique, not_null]}]
      - name: readers
        columns:
          - {name: email, meta: {pii: true}}
          - {name: name, meta: {pii: true}}
          - {name: band, data_tests: [not_null, {accepted_values: {values: [adult, child]}}]}
          - {name: branch_id, data_tests: [not_null, {relationships: {to: "source('raw', 'branches')", field: id}}]}
          - {name: joined_on, data_tests: [{not_null: {config: {severity: warn}}}]}
`;
const READERS = "{{ source('raw', 'readers') }}";
const MODELS = {
  towns: `select r.id, b.town from ${READERS} r left join {{ source('raw', 'branches') }} b on r.branch_id = b.id`,
  bands: `select id, case band when 'adult' then 1 when 'child' then 2 end as rank from ${READERS}`,
  members: `select id, joined_on from ${READERS}`,
  contacts: `select id, email, name from ${READERS}`,
  recent: `{{ config(materialized='ephemeral') }} select id, band, joined_on from ${READERS}`,
  cards: "select id, fee from {{ ref('recent') }} join {{ ref('tariffs') }} using (band)",
  fines: "select id, {{ fine('hours') }} as fine from {{ ref('loans') }}",
  codes: `select id, try_cast(case when id > 500 then band else '1' end as int) as code from ${READERS}`,
  joiners: `{{ config(materialized='incremental', unique_key='id') }} select id, joined_on from ${READERS}
    {% if is_incremental() %} where joined_on >= (select max(joined_on) from {{ this }}) - 7 {% endif %}`,
};
const toFiles = (models) =>
  Object.fromEntries(Object.entries(models).map(([name, sql]) => [`models/${name}.sql`, sql as string]));
const macro = (body) => ({ 'macros/fine.sql': `{% macro fine(x) %}${body}{% endmacro %}` });

/** Each patch makes several unrelated edits, since a build is slow. */
const RULED_OUT = toFiles({
  towns: MODELS.towns.replace('left join', 'join'),
  bands: MODELS.bands.replace("when 'child' then", 'else'),
});
const WRONG_LATER = {
  ...toFiles({
    members: `${MODELS.members} where joined_on is not null`,
    contacts: MODELS.contacts.replace('email', "case when id > 999 then 'none' else email end as email"),
    cards: `${MODELS.cards} where joined_on < '2025-06-01'`,
    codes: MODELS.codes.replace('try_cast', 'cast'),
    joiners: MODELS.joiners.replace('- 7', '- 2'),
  }),
  ...macro('least({{ x }}, 24000)'),
};

describe('a change to a dbt project', () => {
  let project: ReturnType<typeof dbtProject>;
  let proofs: Record<string, Proof>;
  beforeAll(async () => {
    const files = {
      ...toFiles(MODELS),
      ...macro('{{ x }}'),
      'models/sources.yml': SOURCES,
      'seeds/tariffs.csv': 'band,fee\nadult,12\nchild,3\n',
    };
    project = dbtProject(files, { load: LOAD });
    project.build(true);
    proofs = await proveEach(project, { ruledOut: RULED_OUT, wrongLater: WRONG_LATER }, {});
  }, 400_000);

  it('passes when its tests rule out every row that would differ', () => {
    expect(objections(proofs.ruledOut)).toEqual([]);
  });

  it.each([
    ['past a test that only warns', /members will differ.* joined_on NULL/],
    ['behind an ephemeral model and a seed', /cards will differ.* joined_on = 2025-06-02/],
    ['in a macro', /fines will differ.* raw.loans with days = .* fine changes from \d+ to 24000/],
    ['in an incremental filter', /joiners will differ.* the old query/],
    ['in a personal column', /contacts will differ.* email changes from '.@example.com' to 'none'/],
  ])('is shown a row %s', (_, message) => {
    expect(objections(proofs.wrongLater)).toContainEqual(expect.stringMatching(message));
  });

  it('shows no personal value', () => {
    expect(JSON.stringify(proofs.wrongLater)).not.toMatch(/private\.test|Zebedee/);
  });

  it('offers unit tests that pass before the change, and fail after it', () => {
    const tests = proofs.wrongLater?.synthetic?.unit_tests ?? [];
    expect(tests.map(({ model }) => model).sort()).toEqual([
      'cards',
      'codes',
      'contacts',
      'fines',
      'joiners',
      'members',
    ]);
    expect(checkMarkdown(proofs.wrongLater as Proof)).toContain(`\`\`\`yaml\n${tests[0]?.yaml}`);
    project.write(Object.fromEntries(tests.map(({ model, yaml }) => [`models/${model}.yml`, yaml])));

    expect(project.runUnitTests(true)).toContain('PASS=6');
    project.write(WRONG_LATER);
    expect(project.runUnitTests(false).match(/PASS=\d+ WARN=0 ERROR=\d+/)?.[0]).toBe('PASS=0 WARN=0 ERROR=6');
  }, 200_000);
});
