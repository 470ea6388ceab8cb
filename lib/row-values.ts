// Masks row values in a warehouse's error messages, which both the Job and the dispatcher pass on.
import type { PipelineSpec } from './contracts/run-spec.js';
import { WAREHOUSE_TYPES } from './warehouses/registry.js';

export const WITHHELD = '[withheld]';

const PATTERNS = WAREHOUSE_TYPES.map(({ errors }) => errors);
/** dbt raises these before any row is read, so they quote only code. */
const DBT_ERROR = /\b(Parsing|Compilation|Dependency) [Ee]rror\b/;
/** dbt's heading, a test's count, and the quoted SQL. */
const HARMLESS = /^\s*((\w+ )+Error( in \w+ \S+( \(.*\))?)?$|Got \d+ results?, configured to|LINE \d+:)/;
/** From the first quote to the last, since a value can hold quotes of its own. */
const QUOTED = /(?<!\w)['"](.*['"](?!\w)|.*)/;
const ADDRESS = /[\w.+-]{1,64}@[\w-]{1,64}\.[\w.-]+/g;
const NUMBER = /(?<![\w(,])-?\d[\w.:+-]*|(?<=\s\()-?\d[\w.:+-]*/g;
const VALUES = [...PATTERNS.map(({ unquotedValue }) => unquotedValue), QUOTED, ADDRESS, NUMBER];
const WHOLE_ROWS = PATTERNS.flatMap(({ wholeRow }) => wholeRow ?? []);

const isAboutData = (text: string) => PATTERNS.some(({ aboutData }) => aboutData.test(text));
const isAboutCode = (text: string) =>
  DBT_ERROR.test(text) || PATTERNS.some(({ aboutCode }) => aboutCode.test(text));
const mask = (text: string, patterns: RegExp[]) =>
  patterns.reduce((rest, pattern) => rest.replace(pattern, WITHHELD), text);

/** The kind of error and where it arose, without any value. */
export function withoutLiterals(error: string): string {
  const lines = error.split(/\r?\n/);
  const dataAt = lines.findIndex(isAboutData);
  if (dataAt < 0 && isAboutCode(error)) return error;
  return lines
    .flatMap((line, at) => {
      if (HARMLESS.test(line)) return [line];
      // The lines that follow repeat the value without quotes, or the whole row.
      if (dataAt >= 0 && at > dataAt) return [];
      const start = Math.max(...PATTERNS.map(({ heading }) => heading?.exec(line)?.[0].length ?? 0));
      return line.slice(0, start) + mask(line.slice(start), VALUES);
    })
    .join('\n');
}

/** Masks what can be recognised without the warehouse: an email address counts as personal. */
export function maskErrorValues(error: string, rowValues: PipelineSpec['row_values']): string {
  const isPersonal = isAboutData(error) && error.search(ADDRESS) >= 0;
  return rowValues === 'withhold' || isPersonal ? withoutLiterals(error) : mask(error, WHOLE_ROWS);
}
