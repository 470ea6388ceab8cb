// What a warehouse's error message says is missing. A message suggests; only a probe confirms.

const MISSING_COLUMN = [
  /Referenced column "?([^"\n]+?)"? (?:was )?not found/,
  /Column "([^"]+)" referenced that exists in the SELECT clause/,
  /does not have a column named "([^"]+)"/,
  /Column "([^"]+)" in (?:EXCLUDE|REPLACE|RENAME) list not found/,
  /Column "([^"]+)" does not exist on (?:left|right) side of join/,
  /invalid identifier '(?:[^'\n]*\.)?"?([^'"\n]+)"?'/,
];

const SNOWFLAKE_CODE = /^\s*\d{6} \(\w{5}\): /m;

/** Snowflake reports a name without quotes in upper case, which is seldom how a file has it. */
function asWritten(error: string, name: string | undefined): string | undefined {
  return SNOWFLAKE_CODE.test(error) && name === name?.toUpperCase() ? name?.toLowerCase() : name;
}

/** The line of the compiled SQL that an error points at. */
export function lineIn(error: string): string | undefined {
  return /\b(?:LINE|error line) (\d+)/.exec(error)?.[1];
}

export function missingColumnIn(error: string): string | undefined {
  return asWritten(error, MISSING_COLUMN.map((pattern) => pattern.exec(error)?.[1]).find(Boolean));
}

export function ambiguousColumnIn(error: string): string | undefined {
  const found =
    /Ambiguous reference to column name "([^"]+)"|Column name "([^"]+)" is ambiguous|ambiguous column name '([^']+)'/.exec(
      error,
    );
  return asWritten(error, found?.slice(1).find(Boolean));
}

export function ungroupedColumnIn(error: string): string | undefined {
  const found =
    /column "([^"]+)" must appear in the GROUP BY|(\w+)' in select clause is neither an aggregate|(\w+)\] is not a valid group by/.exec(
      error,
    );
  return asWritten(error, found?.slice(1).find(Boolean));
}

export function isTypeMismatch(error: string): boolean {
  return /Invalid argument types for|Can not convert parameter|does not match column data type|No function matches|Could not choose a best candidate|Cannot (compare|mix|combine|deduce)|Unimplemented type for cast/.test(
    error,
  );
}

export function isSyntaxError(error: string): boolean {
  return /Parser Error|syntax error line/.test(error);
}

export function isMissingTable(error: string): boolean {
  return /(Table with name|Schema with name|Catalog) [^\n]+ does not exist|(Object|Table|View|Schema|Database) '[^\n]+' does not exist or not authorized/.test(
    error,
  );
}

export function isBadValue(error: string): boolean {
  return /(Conversion|Invalid Input|Out of Range) Error|\b(value|Timestamp|Date|Time) '[^]*' is (not recognized|out of range)|Can't parse '[^]*' as /.test(
    error,
  );
}

export function isAccessDenied(error: string): boolean {
  return /Permission Error|SQL access control error|configuration has been locked|disabled (by|through) configuration|Extension Autoloading Error/i.test(
    error,
  );
}

export function isOutOfMemory(error: string): boolean {
  return /Out of Memory Error|\bMemoryError\b/.test(error);
}

export function isMissingFile(error: string): boolean {
  return /No files found that match the pattern/.test(error);
}

/** The line that says what went wrong, without dbt's heading or the quoted SQL. */
export function gistOf(error: string): string {
  const lines = error.split('\n').map((line) => line.trim());
  const isHeading = (line: string) => /^(\w+ )+Error( in .*)?$/.test(line);
  const at = lines.findIndex((line) => line && !isHeading(line));
  // A traceback says what is wrong last.
  if (lines[at] === 'Python model failed:')
    return `${lines[at]} ${lines.findLast((line) => /^[\w.]+(Error|Exception)\b/.test(line)) ?? lines[at + 1] ?? ''}`.trim();
  if (lines[at]?.endsWith(' failed, error:'))
    return `${lines[at]} ${gistOf(lines.slice(at + 1).join('\n'))}`.trim();
  if (!SNOWFLAKE_CODE.test(lines[at] ?? '')) return lines[at] ?? error.trim();
  // Snowflake gives the kind of error, its place and what is wrong on a line each.
  const next = /(error:|position \d+)$/.test(lines[at] ?? '') ? lines[at + 1] : '';
  return `${lines[at]} ${next ?? ''}`.replace(/ [\da-f-]{36}:|\s+error line \d+ at position \d+/g, '').trim();
}
