import type { ErrorPatterns } from '../../sandbox/errors.js';

export const DUCKDB_ERRORS: ErrorPatterns = {
  kinds: {
    syntax: /Parser Error/,
    type_mismatch:
      /No function matches|Could not choose a best candidate|Cannot (compare|mix|combine|deduce)|Unimplemented type for cast/,
    missing_table: /(Table with name|Schema with name|Catalog) [^\n]+ does not exist/,
    missing_object: /with name \S+ does not exist/i,
    missing_file: /No files found that match the pattern/,
    bad_value: /(Conversion|Invalid Input|Out of Range) Error/,
    bad_date: /date|time|format specifier/i,
    duplicate_rows: /duplicate|more than one row|same row twice/i,
    union_column_count: /same number of result columns/,
    access_denied:
      /configuration has been locked|disabled (by|through) configuration|Extension Autoloading Error/i,
    out_of_memory: /Out of Memory Error/,
    version_dependent: /Parser Error|Function with name|Deprecated|Division by zero/,
  },
  missingColumn: [
    /Referenced column "?([^"\n]+?)"? (?:was )?not found/,
    /Column "([^"]+)" referenced that exists in the SELECT clause/,
    /does not have a column named "([^"]+)"/,
    /Column "([^"]+)" in (?:EXCLUDE|REPLACE|RENAME) list not found/,
    /Column "([^"]+)" does not exist on (?:left|right) side of join/,
  ],
  ambiguousColumn: [/Ambiguous reference to column name "([^"]+)"/, /Column name "([^"]+)" is ambiguous/],
  ungroupedColumn: [/column "([^"]+)" must appear in the GROUP BY/],
  line: /\bLINE (\d+)/,
  position: (message) => /LINE \d+:.*\n *\^/.exec(message)?.[0].replace(/:.*\n/, ''),
  names: /(?<=['"`]|with name )[\w.]+/g,
  suggestions: /(?:Did you mean|Candidate bindings:).*/,
};
