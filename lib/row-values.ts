// Row values inside a warehouse's error messages. Both the Job and the dispatcher pass errors on.
import type { PipelineSpec } from './run-spec.js';

export const WITHHELD = '[withheld]';

/** Raised before any row is read, so what they quote is code. */
const ABOUT_CODE = /\b(Binder|Catalog|Parser|Parsing|[Cc]ompilation|Dependency|Permission) [Ee]rror\b/;
const ABOUT_DATA = /\b(Conversion|Constraint|Invalid Input|Out of Range|Invalid|TransactionContext) Error: /;
/** dbt's heading, a test's count, and the quoted SQL. */
const HARMLESS = /^\s*((\w+ )+Error( in \w+ \S+( \(.*\))?)?$|Got \d+ results?, configured to|LINE \d+:)/;
/** From the first quote to the last, since a value can hold quotes of its own. */
const QUOTED = /(?<!\w)['"](.*['"](?!\w)|.*)/;
const ADDRESS = /[\w.+-]{1,64}@[\w-]{1,64}\.[\w.-]+/g;
const NUMBER = /(?<![\w(,])-?\d[\w.:+-]*|(?<=\s\()-?\d[\w.:+-]*/g;
/** `error(email)` and the like make a value the whole message. */
const FREE_TEXT = /(?<=Invalid Input Error: )(?!Could not parse|Malformed JSON).*/;

/** The kind of error and where it arose, without any value. */
export function withoutLiterals(error: string): string {
  const lines = error.split(/\r?\n/);
  const dataAt = lines.findIndex((line) => ABOUT_DATA.test(line));
  if (dataAt < 0 && ABOUT_CODE.test(error)) return error;
  return lines
    .flatMap((line, at) => {
      if (HARMLESS.test(line)) return [line];
      // The lines that follow repeat the value bare, or the whole row.
      if (dataAt >= 0 && at > dataAt) return [];
      return [FREE_TEXT, QUOTED, ADDRESS, NUMBER].reduce(
        (rest, value) => rest.replace(value, WITHHELD),
        line,
      );
    })
    .join('\n');
}

/** As far as can be told without the warehouse: an email address is taken to be personal. */
export function tellableError(error: string, rowValues: PipelineSpec['row_values']): string {
  const isPersonal = ABOUT_DATA.test(error) && error.search(ADDRESS) >= 0;
  return rowValues === 'withhold' || isPersonal ? withoutLiterals(error) : error;
}
