// Functions that make rows from their arguments alone. Any other table function may read a table or a file.
import { type Derivation, joined, unknown } from './derivation.js';
import type { Source } from './model.js';
import type { BoundSource, Environment } from './relation.js';

/** Each function's columns. `undefined` where they depend on its argument, and none for a single value. */
const FUNCTIONS: [RegExp, string[] | undefined][] = [
  [/^flatten$/, ['seq', 'key', 'path', 'index', 'value', 'this']],
  [/^(split|strtok_split)_to_table$/, ['seq', 'index', 'value']],
  [/^jsonb?_array_elements(_text)?$/, ['value']],
  [/^(unnest|range|generate_(series|subscripts)|jsonb?_object_keys|(regexp_split|string)_to_table)$/, []],
  [/^(regexp_matches|jsonb_path_query|generator)$/, []],
  [
    /^((pos)?explode(_outer)?|inline(_outer)?|stack|json_tuple|jsonb?_(each(_text)?|tree|to_record(set)?))$/,
    undefined,
  ],
];

/** Whether a function in a select list makes several rows from one. */
export const makesRows = (name: string) => FUNCTIONS.some(([pattern]) => pattern.test(name));

export function traceTableFunction(
  { grammar }: Environment,
  { input, alias, columnAliases }: Source,
  name: string,
  call: Derivation,
): Omit<BoundSource, 'qualifiers'> {
  const known = FUNCTIONS.find(([pattern]) => pattern.test(name));
  const value = known ? call : joined([call, unknown()]);
  // The position tells one column from the next, whatever they are called.
  const toColumns = (names: string[]) =>
    names.map((each, at) => ({ name: each, value: at === 0 ? value : joined([value, `#${at}`]) }));
  if (grammar === 'bigquery') {
    // The fields of an array of structs become columns.
    const offset = input.kind === 'function' && input.offsetAlias ? [input.offsetAlias] : [];
    return { columns: toColumns([alias, ...offset]), others: value, element: value, rows: value };
  }
  const defaults = known?.[1];
  const single = grammar === 'postgresql' && alias ? alias : name;
  const names = defaults?.length === 0 && name !== 'generator' ? [single] : (defaults ?? []);
  const columns = toColumns([...columnAliases, ...names.slice(columnAliases.length)]);
  const isOpen = !known || (!defaults && columnAliases.length === 0);
  return { columns, others: isOpen ? value : undefined, element: value, rows: value };
}
