// SQL for a table's columns that runs on every warehouse.
import type { Dialect } from './dialect.js';
import type { Column } from './warehouse.js';

/** A number with a free scale and more decimals than this is taken for a quotient, whose last digits are arbitrary. */
const EXACT_DECIMALS = 6;

/** The column's value in a form that can be compared, grouped and sorted. `prefix` is a table's alias and a dot. */
export function groupable({ parseType, quote }: Dialect, { name, type }: Column, prefix = ''): string {
  const value = prefix + quote(name);
  return parseType(type).hasNoEquality ? `cast(${value} as varchar)` : value;
}

/** The `groupable` values of the columns with these names, as a list. */
export function groupableList(dialect: Dialect, columns: Column[], names: string[]): string {
  const values = names.map((name) => {
    const column = columns.find((each) => each.name === name);
    return column ? groupable(dialect, column) : dialect.quote(name);
  });
  return values.join(', ');
}

/** A query in brackets for the distinct values of these columns, under their own names. */
export function distinctRows(dialect: Dialect, from: string, columns: Column[]): string {
  const items = columns.map((column) => `${groupable(dialect, column)} as ${dialect.quote(column.name)}`);
  return `(select distinct ${items.join(', ')} from ${from} as repeated)`;
}

/** A select list of all these columns, with SQL in place of those that `replacements` names. */
export function replacingColumns({ quote }: Dialect, columns: Column[], replacements: [string, string][]) {
  const values = new Map(replacements);
  return columns
    .map(({ name }) => (values.has(name) ? `${values.get(name)} as ${quote(name)}` : quote(name)))
    .join(', ');
}

export function isQuotient(number: string): string {
  return `${number} <> round(${number}, ${EXACT_DECIMALS})`;
}

/** A number with a free scale, rounded if it is a quotient. Equal results have the same text. */
export function roundedQuotient({ significant }: Dialect, number: string, digits: number): string {
  const rounded = `cast(${significant(`cast(${number} as double precision)`, digits)} as numeric)`;
  return `round(case when ${isQuotient(number)} then ${rounded} else ${number} end, 30)`;
}

/** As `roundedQuotient`, for a number that a query returned. */
export function roundQuotient(number: string, digits: number): string {
  const short = number.includes('.') ? number.replace(/\.?0*$/, '') : number;
  const [, decimals = ''] = short.split('.');
  return decimals.length > EXACT_DECIMALS ? String(Number(Number(short).toPrecision(digits))) : short;
}

/** As `groupable`, without the last digits that the order of a sum can change. */
export function stableValue(dialect: Dialect, column: Column, digits: number): string {
  const { kind, hasFreeScale } = dialect.parseType(column.type);
  const value = groupable(dialect, column);
  if (hasFreeScale) return roundedQuotient(dialect, value, digits);
  return kind === 'float' ? dialect.significant(value, digits) : value;
}
