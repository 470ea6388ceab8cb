// Row values inside a warehouse's error messages. Both the Job and the dispatcher pass errors on.
import type { PipelineSpec } from './contracts/run-spec.js';

export const WITHHELD = '[withheld]';

/** Raised before any row is read, so what they quote is code. */
const ABOUT_CODE = /\b(Binder|Catalog|Parser|Parsing|[Cc]ompilation|Dependency|Permission) [Ee]rror\b/;
const ABOUT_DATA = /\b(Conversion|Constraint|Invalid Input|Out of Range|Invalid|TransactionContext) Error: /;
/** Snowflake's, by how they start: a value can run over several lines. */
const ABOUT_SNOWFLAKE_DATA =
  /\b(Numeric value|Boolean value|Timestamp|Date|Time|String|Can't parse) '|Duplicate row detected|Row Values:|Failed to cast variant value|Error parsing JSON|DML operation to table/;
/** Snowflake's codes, and where in a procedure the error arose. */
const SNOWFLAKE_HEADING =
  /^\s*(\d{6}( \(\w{5}\))?: ([\da-f-]{36}: )?)?(Uncaught exception of type '\w+' on line \d+ at position \d+ ?: )?/;
/** Every column of a row, with nothing to say which is personal. */
const WHOLE_ROW = /(?<=Row Values: )[^]*/;
/** dbt's heading, a test's count, and the quoted SQL. */
const HARMLESS = /^\s*((\w+ )+Error( in \w+ \S+( \(.*\))?)?$|Got \d+ results?, configured to|LINE \d+:)/;
/** From the first quote to the last, since a value can hold quotes of its own. */
const QUOTED = /(?<!\w)['"](.*['"](?!\w)|.*)/;
const ADDRESS = /[\w.+-]{1,64}@[\w-]{1,64}\.[\w.-]+/g;
const NUMBER = /(?<![\w(,])-?\d[\w.:+-]*|(?<=\s\()-?\d[\w.:+-]*/g;
/** `error(email)` and the like make a value the whole message. */
const FREE_TEXT =
  /(?<=Invalid Input Error: )(?!Could not parse|Malformed JSON).*|(?<=Row Values: |variant value |Error parsing JSON: ).*/;

function isAboutData(text: string): boolean {
  return ABOUT_DATA.test(text) || ABOUT_SNOWFLAKE_DATA.test(text);
}

/** The kind of error and where it arose, without any value. */
export function withoutLiterals(error: string): string {
  const lines = error.split(/\r?\n/);
  const dataAt = lines.findIndex(isAboutData);
  if (dataAt < 0 && ABOUT_CODE.test(error)) return error;
  return lines
    .flatMap((line, at) => {
      if (HARMLESS.test(line)) return [line];
      // The lines that follow repeat the value bare, or the whole row.
      if (dataAt >= 0 && at > dataAt) return [];
      const heading = SNOWFLAKE_HEADING.exec(line)?.[0] ?? '';
      return (
        heading +
        [FREE_TEXT, QUOTED, ADDRESS, NUMBER].reduce(
          (rest, value) => rest.replace(value, WITHHELD),
          line.slice(heading.length),
        )
      );
    })
    .join('\n');
}

/** As far as can be told without the warehouse: an email address is taken to be personal. */
export function tellableError(error: string, rowValues: PipelineSpec['row_values']): string {
  const isPersonal = isAboutData(error) && error.search(ADDRESS) >= 0;
  return rowValues === 'withhold' || isPersonal ? withoutLiterals(error) : error.replace(WHOLE_ROW, WITHHELD);
}
