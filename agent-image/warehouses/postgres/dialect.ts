import { type DataType, type Dialect } from '../../sandbox/dialect.js';
import { type ErrorPatterns, ParsedError } from '../../sandbox/errors.js';
import { failureCondition, orNull } from '../../sql/lenient.js';
import { ansiName, ansiQuote, literal } from '../../sql/names.js';

/** Runs when a session for queries opens. A model's session never has what it creates. */
export const QUERY_SETUP = '';

const POSTGRES_ERRORS: ErrorPatterns = {
  kinds: {
    syntax: /syntax error at/,
    missing_table: /(relation|schema) "[^\n]+" does not exist/,
    bad_value: /invalid input syntax/,
    access_denied: /permission denied/,
  },
  missingColumn: [/column (?:\w+\.|")([^"\n]+?)"? does not exist/],
  ambiguousColumn: [/column reference "([^"]+)" is ambiguous/],
  ungroupedColumn: [/column "(?:[^"]*\.)?([^"]+)" must appear in the GROUP BY/],
  line: /\bLINE (\d+)/,
  position: (message) => /LINE \d+:.*\n *\^/.exec(message)?.[0].replace(/:.*\n/, ''),
};

/** `enums` has each enum's labels by its type's name, and grows as builds create more. */
export function createDialect(enums: Map<string, string[]>): Dialect {
  return {
    name: 'PostgreSQL',
    grammar: 'postgresql',
    quote: ansiQuote,
    qualify: ansiName,
    parseType: (type): DataType =>
      enums.has(type) ? { kind: 'enum', values: enums.get(type) } : { kind: 'other' },
    parseError: (message) => new ParsedError(POSTGRES_ERRORS, message),
    replayable: () => undefined,
    literal,
    folded: (word) => word.toLowerCase(),
    significant: (double) => double,
    exactText: (text) => `(${text} collate "C")`,
    exceptAll: (rows, less) => `${rows} except all ${less}`,
    rowHash: (values) => `hashtextextended(row(${values.join(', ')})::text, 0)`,
    orNull: (expression, texts) => `(${orNull(expression, texts, 'postgresql')})`,
    fails: (expression, texts) => failureCondition(expression, texts, 'postgresql'),
    coerced: (value, type) => `cast(${value} as ${type})`,
    fromText: (text, type) => `cast(${text} as ${type})`,
    matchesWhole: (text, pattern) => `(${text} ~ ${literal(`^(?:${pattern})$`)})`,
    replacedAll: (text, pattern, replacement) =>
      `regexp_replace(${text}, ${literal(pattern)}, ${literal(replacement)}, 'g')`,
    dateFormat: (strftime) => strftime,
    parsedTime: (text, [format = '']) => `to_timestamp(${text}, ${literal(format)})`,
    fromEpoch: (count, perSecond) => `to_timestamp(${count} / ${perSecond}.0)`,
    formattedTime: (time, format) => `to_char(${time}, ${format})`,
  };
}

export const postgresDialect = createDialect(new Map());
