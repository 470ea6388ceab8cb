import type { ErrorPatterns } from '../../sandbox/errors.js';

const ERROR_CODE = /^\s*\d{6} \(\w{5}\): /m;

export const SNOWFLAKE_ERRORS: ErrorPatterns = {
  kinds: {
    syntax: /syntax error line/,
    type_mismatch: /Invalid argument types for|Can not convert parameter|does not match column data type/,
    missing_table: /(Object|Table|View|Schema|Database) '[^\n]+' does not exist or not authorized/,
    missing_object: /Unknown (user-defined )?function/i,
    bad_value: /\b(value|Timestamp|Date|Time) '[^]*' is (not recognized|out of range)|Can't parse '[^]*' as /,
    bad_date: /date|time/i,
    duplicate_rows: /duplicate|more than one row/i,
    union_column_count: /invalid number of result columns/,
    access_denied: /SQL access control error/i,
  },
  missingColumn: [/invalid identifier '(?:[^'\n]*\.)?"?([^'"\n]+)"?'/],
  ambiguousColumn: [/ambiguous column name '([^']+)'/],
  ungroupedColumn: [/(\w+)' in select clause is neither an aggregate/, /(\w+)\] is not a valid group by/],
  line: /\berror line (\d+)/,
  position: (message) => /line \d+ at position \d+/.exec(message)?.[0],
  // An unquoted name is reported in upper case.
  asWritten: (name, message) =>
    ERROR_CODE.test(message) && name === name.toUpperCase() ? name.toLowerCase() : name,
  // The kind of error and its position come first, and what is wrong is on the next line.
  summarize(first, second) {
    if (!ERROR_CODE.test(first)) return undefined;
    const detail = /(error:|position \d+)$/.test(first) ? second : '';
    return `${first} ${detail}`.replace(/ [\da-f-]{36}:|\s+error line \d+ at position \d+/g, '').trim();
  },
};
