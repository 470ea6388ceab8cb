import { isAtLeastVersion } from '../../../lib/util/versions.js';
import { failureOf, orNull } from '../../sql/lenient.js';
import { literal } from '../../sql/names.js';
import type { Dialect } from '../../sandbox/dialect.js';

export const duckdbDialect: Dialect = {
  name: 'DuckDB',
  literal,
  folded: (word) => word,
  significant: (double, digits) => `cast(printf('%.${digits - 1}e', ${double}) as double)`,
  exceptAll: (rows, less) => `${rows} except all ${less}`,
  rowHash: (values) =>
    `md5_number_lower(cast([${values.map((value) => `cast(${value} as varchar)`).join(', ')}] as varchar))`,
  orNull: (expression) => `try(${expression})`,
  fails: (expression) => `(try((${expression}) is null) is null)`,
  coerced: (value, type) => `try_cast(${value} as ${type})`,
  matchesWhole: (text, pattern) => `regexp_full_match(${text}, ${literal(pattern)})`,
  replacedAll: (text, pattern, replacement) =>
    `regexp_replace(${text}, ${literal(pattern)}, ${literal(replacement)}, 'g')`,
  dateFormat: (strftime) => strftime,
  parsedTime(text, formats, cased = String) {
    const list = formats.map(literal).join(', ');
    return `${cased('try_strptime')}(${text}, ${formats.length === 1 ? list : `[${list}]`})`;
  },
  formattedTime: (time, format, cased = String) => `${cased('strftime')}(${time}, ${format})`,
};

/** TRY came in 1.3, where it can still crash the database. */
export function dialectOf(version: string): Dialect {
  if (isAtLeastVersion(version, '1.4')) return duckdbDialect;
  return {
    ...duckdbDialect,
    orNull: (expression, texts) => `(${orNull(expression, texts)})`,
    fails: failureOf,
  };
}
