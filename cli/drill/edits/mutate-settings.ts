// Mutations of how a model is built and tested.
import { isMap, isScalar, isSeq } from 'yaml';
import type { Code, Edit } from '../project.js';
import { type Change, insert, remove, replace, toEdits } from './changes.js';
import { familyOf, toSqlName } from './columns.js';
import { nearbyStrings } from './mutate-constants.js';
import { findAll, neighbours } from './outline.js';
import { addFilter, filtersOf } from './selects.js';
import { type ModelFile, modelFiles, otherSqlFiles, type SqlFile } from './sql-files.js';
import { type Entry, indentAt, spanOf, type YamlFile, yamlFiles } from './yaml-files.js';

export function settings(code: Code): Edit[] {
  return [
    ...toEdits(modelFiles(code), (file) => (file.isDbt ? configs(file) : keptTables(file))),
    ...toEdits(yamlFiles(code), (file) => file.entries.flatMap((entry) => yamlSettings(file, entry))),
    ...toEdits(otherSqlFiles(code, /^(data.)?tests?\/(?!generic\/)/), weakenedTests),
  ];
}

function setConfig({ text }: ModelFile, key: string, value: string): Change[] {
  const call = /\{\{-?\s*config\s*\(\s*/.exec(text);
  if (!call) return [insert(text.startsWith('\uFEFF') ? 1 : 0, `{{ config(${key}=${value}) }}\n\n`)];
  if (!new RegExp(`\\b${key}\\s*=`).test(text))
    return [insert(call.index + call[0].length, `${key}=${value}, `)];
  const old = new RegExp(String.raw`\b${key}\s*=\s*('[^']*'|"[^"]*"|\[[^\]]*\]|\w+)(?=\s*[,)])`).exec(text);
  if (!old || old[1]?.replaceAll('"', "'") === value) return [];
  return [replace({ start: old.index, end: old.index + old[0].length }, `${key}=${value}`)];
}

function configs(file: ModelFile): Change[] {
  const { name, materialization, readers, columns } = file.model;
  if (materialization === 'ephemeral' || materialization === 'snapshot') return [];
  const set = (key: string, ...values: string[]) => values.flatMap((value) => setConfig(file, key, value));
  const plain = columns.filter((column) => toSqlName(column.name) === column.name);
  const hooks = plain
    .filter(({ type }) => familyOf(type) === 'number')
    .slice(-2)
    .flatMap(({ name: column }) => [
      `"delete from {{ this }} where ${column} < 10"`,
      `"update {{ this }} set ${column} = 0 where ${column} is null or ${column} > 100"`,
    ]);
  const keys = plain.slice(0, 3).map((column) => `'${column.name}'`);
  return [
    ...set('alias', `'${name}_v2'`),
    ...(readers.length === 0 ? set('enabled', 'false') : []),
    ...(materialization === 'view' ? [] : set('post_hook', ...hooks)),
    ...(materialization === 'incremental'
      ? [
          ...set('unique_key', 'none', ...keys),
          ...set('incremental_strategy', "'append'"),
          ...newRowFilters(file),
        ]
      : set('materialized', "'incremental'")),
  ];
}

function newRowFilters({ text, whole }: SqlFile): Change[] {
  const blocks = text.matchAll(
    /(\{%-?\s*if\s+is_incremental\(\)\s*-?%\})((?:(?!\{%)[^])*)\{%-?\s*endif\s*-?%\}/g,
  );
  return [...blocks].flatMap(({ 0: block, 1: opening = '', 2: body = '', index }) => {
    const start = index + opening.length;
    const within = findAll(whole, /(?<![-<=])>=?|\bmax\b/, 'masked').filter(
      ([found]) => found.start >= start && found.end <= start + body.length,
    );
    return [
      remove(index, index + block.length),
      ...within.map(([found]) => replace(found, { '>': '>=', '>=': '>' }[found.text] ?? 'min')),
    ];
  });
}

function keptTables({ whole }: SqlFile): Change[] {
  return findAll(whole, /\bcreate\s+or\s+replace\s+table\b/).map(([create]) =>
    replace(create, 'create table if not exists'),
  );
}

function weakenedTests({ final }: SqlFile): Change[] {
  if (!final) return [];
  return [
    ...addFilter(final, '1 = 0'),
    ...filtersOf(final).flatMap(({ body }) =>
      findAll(body, /(?<=>=?\s*)\d+\b/).map(([limit]) => replace(limit, String(Number(limit.text) + 1))),
    ),
  ];
}

function yamlSettings({ path, text }: YamlFile, entry: Entry): Change[] {
  const { keys, value } = entry;
  if (!path.endsWith('dbt_project.yml'))
    return /^(data_)?tests$/.test(keys.at(-1) ?? '') ? yamlTests(text, entry) : [];
  if (keys[0] !== 'vars' || !isScalar(value)) return [];
  const old = value.value;
  if (typeof old === 'boolean') return [replace(spanOf(value), String(!old))];
  if (typeof old === 'number') return [replace(spanOf(value), String(old + 1))];
  if (typeof old !== 'string' || /_(schema|database|identifier)$/.test(keys.at(-1) ?? '')) return [];
  return nearbyStrings(old).map((other) => replace(spanOf(value), JSON.stringify(other)));
}

function yamlTests(text: string, { keys, key, value, parent }: Entry): Change[] {
  if (!isSeq(value) || value.items.length === 0) return [];
  const removed =
    value.items.length === 1
      ? [replace({ start: key.start, end: spanOf(value).end }, `${keys.at(-1)}: []`)]
      : neighbours(value.items.map(spanOf)).flatMap(([first, second], at) => [
          ...(at === 0 ? [remove(first.start, second.start)] : []),
          remove(first.end, second.end),
        ]);
  const column = keys.at(-2) === 'columns' ? parent.get('name') : undefined;
  const options = ['severity: warn', ...(typeof column === 'string' ? [`where: ${column} is not null`] : [])];
  const configured = value.items.flatMap((test) =>
    options.flatMap((option) => {
      if (isScalar(test)) {
        const named = `${String(test.value)}: { config: { ${option} } }`;
        return [replace(spanOf(test), value.flow ? `{ ${named} }` : named)];
      }
      const args = isMap(test) && test.items.length === 1 ? test.items[0]?.value : undefined;
      if (!isMap(args) || args.flow || ['config', 'severity', 'where'].some((name) => args.has(name)))
        return [];
      const { start } = spanOf(args);
      return [insert(start, `config: { ${option} }\n${indentAt(text, start)}`)];
    }),
  );
  return [...removed, ...configured];
}
