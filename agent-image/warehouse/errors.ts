// What a warehouse's error message says is missing. A message suggests; only a probe confirms.

const MISSING_COLUMN = [
  /Referenced column "?([^"\n]+?)"? (?:was )?not found/,
  /Column "([^"]+)" referenced that exists in the SELECT clause/,
  /does not have a column named "([^"]+)"/,
  /Column "([^"]+)" in (?:EXCLUDE|REPLACE|RENAME) list not found/,
  /Column "([^"]+)" does not exist on (?:left|right) side of join/,
];

export function missingColumnIn(error: string): string | undefined {
  return MISSING_COLUMN.map((pattern) => pattern.exec(error)?.[1]).find(Boolean);
}

export function ambiguousColumnIn(error: string): string | undefined {
  return /Ambiguous reference to column name "([^"]+)"|Column name "([^"]+)" is ambiguous/
    .exec(error)
    ?.slice(1)
    .find(Boolean);
}

export function isTypeMismatch(error: string): boolean {
  return /No function matches|Could not choose a best candidate|Cannot (compare|mix|combine|deduce)|Unimplemented type for cast/.test(
    error,
  );
}

export function isSyntaxError(error: string): boolean {
  return /Parser Error/.test(error);
}

export function isMissingTable(error: string): boolean {
  return /(Table with name|Schema with name|Catalog) [^\n]+ does not exist/.test(error);
}

export function isBadValue(error: string): boolean {
  return /(Conversion|Invalid Input|Out of Range) Error/.test(error);
}

export function isAccessDenied(error: string): boolean {
  return /Permission Error|configuration has been locked|disabled (by|through) configuration|Extension Autoloading Error/i.test(
    error,
  );
}

export function isMissingFile(error: string): boolean {
  return /No files found that match the pattern/.test(error);
}

/** The line that says what went wrong, without dbt's heading or the quoted SQL. */
export function gistOf(error: string): string {
  const lines = error.split('\n').map((line) => line.trim());
  const isHeading = (line: string) => /^(\w+ )+Error( in .*)?$/.test(line);
  return lines.find((line) => line && !isHeading(line)) ?? error.trim();
}
