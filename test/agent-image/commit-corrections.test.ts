import { describe, expect, it } from 'vitest';
import { readPackageVersions } from '../../agent-image/repair/causes/package.js';
import type { Correction } from '../../agent-image/repair/playbooks/bad-commit/candidate.js';
import {
  type EditedFile,
  findAuthor,
  findChanges,
} from '../../agent-image/repair/playbooks/bad-commit/edited-files.js';
import { passesOn } from '../../agent-image/repair/playbooks/bad-commit/half-made.js';
import { findJinjaCorrections, isValidJinja } from '../../agent-image/repair/playbooks/bad-commit/jinja.js';
import { findRestorations } from '../../agent-image/repair/playbooks/bad-commit/restorations.js';
import { findLostZeros, findRepeatedRows } from '../../agent-image/repair/playbooks/bad-commit/seeds.js';
import { findSqlCorrections } from '../../agent-image/repair/playbooks/bad-commit/sql-syntax.js';
import { countTypos } from '../../agent-image/repair/playbooks/bad-commit/words.js';
import { findYamlCorrections, readYamlValue } from '../../agent-image/repair/playbooks/bad-commit/yaml.js';
import { splice } from '../../agent-image/sql/tokens.js';
import { duckdbDialect } from '../../agent-image/warehouses/duckdb/dialect.js';

/** A file's texts, oldest first. Commit `1` wrote the second. */
function history(file: string, ...texts: string[]): EditedFile {
  const text = texts.at(-1) ?? '';
  const versions = texts.slice(0, -1).map((before, at) => ({
    commit: { id: String(at + 1), parent: String(at), author: 'Ada', subject: 'Edit', files: [file] },
    before,
    changes: findChanges(file, before, text),
  }));
  return { file, text, versions: versions.toReversed() };
}

const apply = (text: string, corrections: Correction[]) => [
  ...new Set(corrections.map((each) => splice(text, [each]))),
];

it.each([
  ['weight', 'wieght', 1],
  ['weight', 'weigt', 1],
  ['min_price', 'max_price', undefined],
  ['line1', 'line2', undefined],
  ['id', 'in', undefined],
])('counts the typos from %s to %s', (meant, typed, typos) => {
  expect(countTypos(typed, meant)).toBe(typos);
});

describe("a file's history", () => {
  const edited = history(
    'a.sql',
    'select a, b from t where b > 1',
    'select a b from t where b > 1',
    'select a b from t where b >= 2',
  );

  it('gives back the lost comma, and keeps the later edit', () => {
    expect(findRestorations(edited)).toMatchObject([
      {
        commit: { id: '1' },
        what: 'a missing comma',
        edits: new Map([['a.sql', 'select a, b from t where b >= 2']]),
      },
    ]);
  });

  it('tells apart two commits to one line', () => {
    const authorOf = (at: number) => findAuthor(edited, { start: at, end: at + 1 })?.id;
    expect([authorOf(8), authorOf(edited.text.length - 1)]).toEqual(['1', '2']);
  });
});

it.each([
  ['select a\n  sum(b) as c from t', 'select a,\n  sum(b) as c from t'],
  ['select a\n, b\nsum(c) as c from t', 'select a\n, b\n, sum(c) as c from t'],
  ['select upper(a as b from t', 'select upper(a) as b from t'],
  ['SELECT CASE WHEN a THEN 1 AS b FROM t', 'SELECT CASE WHEN a THEN 1 END AS b FROM t'],
  ['select a from t group a', 'select a from t group by a'],
  ["select a from t\nwhere b = 'x\nand c", "select a from t\nwhere b = 'x'\nand c"],
])('offers a correction of the SQL %j', (broken, right) => {
  expect(apply(broken, findSqlCorrections(broken, 'duckdb'))).toContain(right);
});

it.each([
  ["from {{ ref('a') }\nwhere b", "from {{ ref('a') }}\nwhere b"],
  ["from {{ ref('a) }} join {{ ref('b') }}", "from {{ ref('a') }} join {{ ref('b') }}"],
  ["from {{ ref('a' }}", "from {{ ref('a') }}"],
  ['{% if a }\nb\n{% endif %}', '{% if a %}\nb\n{% endif %}'],
  ['{% for a in b %}{{ a }},{% endif %}', '{% for a in b %}{{ a }},{% endfor %}'],
  ['{% if a %}\n  where b\ngroup by 1\n', '{% if a %}\n  where b\n{% endif %}\ngroup by 1\n'],
])('has one valid correction of the Jinja %j', (broken, right) => {
  expect(apply(broken, findJinjaCorrections(broken)).filter(isValidJinja)).toEqual([right]);
});

it.each([
  ['{{ a }}{% if loop.last %},{% endif %}', '{{ a }}{% if not loop.last %},{% endif %}'],
  ['{{ a }}', '{{ a }}{% if not loop.last %},{% endif %}'],
  ['select {{ a }} union all', 'select {{ a }} {% if not loop.last %}union all{% endif %}'],
])('first offers the usual separator for the loop body %j', (broken, right) => {
  const loop = (body: string) => `{% for a in b %}\n${body}\n{% endfor %}`;
  expect(apply(loop(broken), findJinjaCorrections(loop(broken)))[0]).toBe(loop(right));
});

it.each([
  ['    description: Key: the id', '    description: "Key: the id"'],
  ["    description: 'A reader's loans'", '    description: "A reader\'s loans"'],
  ['    description Loans', '    description: Loans'],
  ['\tdescription: Loans', '    description: Loans'],
  ['    description: {{ doc(1) }}', '    description: "{{ doc(1) }}"'],
  ['    tags: [a, b', '    tags: [a, b]'],
])('offers a valid correction of the YAML %j', (broken, right) => {
  const file = (line: string) => `models:\n  - name: loans\n${line}\n    columns: []\n`;
  expect(readYamlValue(file(broken))).toBeUndefined();
  expect(apply(file(broken), findYamlCorrections(file(broken))).filter(readYamlValue)).toContain(file(right));
});

it.each([
  ["with l as (select * from {{ ref('loans') }}) select * from l", true],
  ["with l as (select * from {{ ref('loans') }}) select id from l", false],
  ['create table t as select l.* from loans as l;', true],
  ['select b.* from loans, branches as b', false],
])('knows whether %j passes on a new column', (sql, passes) => {
  expect(passesOn(sql, 'duckdb', 'weeks', ['loans'])).toBe(passes);
});

describe('leading zeros', () => {
  const restore = (before: string, after: string) =>
    findLostZeros(history('s.csv', before, after))[0]?.edits.get('s.csv');

  it('come back in old and new rows, and the other edits stay', () => {
    expect(restore('n,code\n7,007\n"a,b",120\n', 'n,code\n7,7\n"a,c",120\n1,45\n')).toBe(
      'n,code\n7,007\n"a,c",120\n1,045\n',
    );
  });

  it('are not added where no code lost them, or where two codes became one', () => {
    expect(restore('code\n007\n', 'code\n007\n45\n')).toBeUndefined();
    expect(restore('code\n007\n07\n', 'code\n7\n7\n')).toBeUndefined();
  });
});

it('reads the versions of packages as they are written', () => {
  const yaml =
    'packages:\n  - {package: acme/date_tools, version: 1.10}\n  - {git: "https://example.com/my-macros.git", revision: v2}\n';
  expect([...readPackageVersions(yaml)]).toEqual([
    ['date_tools', '1.10'],
    ['my_macros', 'v2'],
  ]);
  expect(readPackageVersions('packages: [').size).toBe(0);
});

it('reads what breaks a contract', () => {
  const error = `| column_name | definition_type | contract_type | mismatch_reason |
  | id    | BIGINT | INTEGER | data type mismatch |
  | hours |        | INTEGER | missing in definition |`;
  expect(duckdbDialect.parseError(error).contractMismatches).toEqual([
    { column: 'id', built: 'BIGINT', declared: 'INTEGER' },
    { column: 'hours', built: '', declared: 'INTEGER' },
  ]);
});

it("removes a seed's repeated rows only if they have a key, and keeps the new ones", () => {
  const correct = (before, after) => findRepeatedRows(history('s.csv', before, after))[0]?.edits.get('s.csv');
  expect(correct('id,note\r\n1,"a\nb"\r\n', 'id,note\r\n1,"a\nb"\r\n2,"c\nb"\r\n1,"a\nb"')).toBe(
    'id,note\r\n1,"a\nb"\r\n2,"c\nb"\r\n',
  );
  expect(correct('day,fee\n1,5\n1,6\n', 'day,fee\n1,5\n1,6\n1,6\n')).toBeUndefined();
});
