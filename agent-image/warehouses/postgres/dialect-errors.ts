import type { ErrorPatterns } from '../../sandbox/errors.js';

/** A call with the wrong types gets the same message as a call of no function. These always exist. */
const BUILT_IN =
  `pg_catalog[.]\\w+ abs age array_\\w+ avg bit_\\w+ bool_(?:and|or) [blr]trim ceil(?:ing)? char_length
  date date_(?:bin|part|trunc) div every exp floor generate_series initcap jsonb?_(?:agg|array_\\w+|each\\w*|extract_path\\w*|typeof)
  lag lead left length ln log lower [lr]pad make_\\w+ max md5 min mod percentile_\\w+ pow(?:er)? regexp_(?:match(?:es)?|replace|split_\\w+)
  repeat replace reverse right round sign split_part sqrt starts_with stddev\\w* string_(?:agg|to_array) strpos
  substr(?:ing)? sum timezone to_(?:char|date|number|timestamp) translate trunc unnest upper var(?:iance|_pop|_samp) width_bucket`
    .split(/\s+/)
    .join('|');

const anyOf = (...patterns: RegExp[]) => new RegExp(patterns.map(({ source }) => source).join('|'));
const BAD_DATE =
  /for type (date|time)|date\/time field value|(date|timestamp) out of range|invalid value ".*" for "|too short for ".*" formatting field|time zone (displacement|".*" not recognized)/;

export const POSTGRES_ERRORS: ErrorPatterns = {
  kinds: {
    syntax:
      /syntax error at|unterminated (quoted|dollar-quoted|\/\*)|trailing junk after|zero-length delimited|subquery in FROM must have an alias/,
    type_mismatch: anyOf(
      /operator (does not exist|is not unique)|function \S+\(.*\) (does not exist|is not unique)/,
      /types .* cannot be matched|could not convert type|cannot cast type|but expression is of type/,
      /argument of [\w/ ]+ must be type|cannot change data type of view column|cannot subscript type/,
    ),
    missing_table: /(?<!of )\b(relation|schema|table|view) "[^\n]+" does not exist/,
    missing_object: new RegExp(
      `(?:(?:function|procedure) (?!(?:${BUILT_IN})\\()\\S+\\(.*\\)|(?<!of )\\b(?:type|relation|schema|table|view|sequence|collation) "[^\\n]+") does not exist`,
    ),
    bad_value: anyOf(
      BAD_DATE,
      /invalid input (syntax|value) for|out of range|numeric field overflow|value too long for type/,
      /malformed \w+ literal|division by zero|cannot cast jsonb \w+ to|cannot (take|convert) (logarithm|square root|NaN|infinity)/,
    ),
    bad_date: BAD_DATE,
    duplicate_rows:
      /duplicate key value|is duplicated|could not create unique index|more than one row returned|affect row a second time/,
    union_column_count: /query must have the same number of columns/,
    access_denied: /permission denied|must be (a )?superuser|must be owner of/,
    out_of_memory: /out of (shared )?memory/,
    version_dependent: /syntax error at|must have an alias|function \S+\(.*\) does not exist/,
  },
  missingColumn: [
    /column "([^"\n]+)" (?:of relation "[^\n]+" |specified in USING clause |named in key )?does not exist/,
    /column [^"\n]*?\.([^.\n]+) does not exist/,
  ],
  missingField: [/column "([^"\n]+)" not found in data type/],
  ambiguousColumn: [/(?:column reference|ORDER BY|GROUP BY) "([^"]+)" is ambiguous/],
  ungroupedColumn: [/column "(?:[^"]*\.)?([^"]+)" must appear in the GROUP BY/],
  nullColumn: [
    /null value in column "([^"\n]+)".* violates not-null/,
    /column "([^"\n]+)".* contains null values/,
  ],
  line: /\bLINE (\d+)/,
  position: (message) => /LINE \d+:.*\n *\^/.exec(message)?.[0].replace(/:.*\n/, ''),
  names: /(?<=['"`]|\b(?:column|function) )[\w.]+/g,
  suggestions: /Perhaps you meant .*/,
};
