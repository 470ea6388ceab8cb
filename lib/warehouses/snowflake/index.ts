import type { WarehouseType } from '../warehouse-type.js';
import { isOnSnowflake, keyVariables, parseLocation, REPAIR_KEY } from './access.js';

export const snowflake: WarehouseType = {
  id: 'snowflake',
  name: 'Snowflake',
  location: {
    format: 'snowflake:DATABASE.SCHEMA',
    isFile: false,
    matches: isOnSnowflake,
    findProblem: (warehouse) =>
      parseLocation(warehouse)
        ? undefined
        : 'must be snowflake:DATABASE.SCHEMA, such as "snowflake:ANALYTICS.PUBLIC".',
  },
  secrets: keyVariables(REPAIR_KEY),
  variables: [],
  dbt: {
    adapter: 'dbt-snowflake',
    // The type may itself be Jinja.
    isCredential: (key, target) =>
      ('account' in target || /snowflake/i.test(String(target.type))) &&
      /pass|private_key|token|secret|oauth/i.test(key),
  },
  datahubPlatform: 'snowflake',
  systemSchemas: ['snowflake'],
  errors: {
    aboutCode: /\bcompilation [Ee]rror\b/,
    // By how they start, since a value can run over several lines.
    aboutData:
      /\b(Numeric value|Boolean value|Timestamp|Date|Time|String|Can't parse) '|Duplicate row detected|Row Values:|Failed to cast variant value|Error parsing JSON|DML operation to table/,
    heading:
      /^\s*(\d{6}( \(\w{5}\))?: ([\da-f-]{36}: )?)?(Uncaught exception of type '\w+' on line \d+ at position \d+ ?: )?/,
    unquotedValue: /(?<=Row Values: |variant value |Error parsing JSON: ).*/,
    wholeRow: /(?<=Row Values: )[^]*/,
    // Error codes, the query's id, a procedure's wrapper, positions and values.
    noise: [
      [/^\s*\d{6}(?: \(\w{5}\))?:(?: [\da-f-]{36}:)?/gm, ''],
      [/uncaught exception of type '\w+' on line \d+ at position \d+ ?:|sql compilation error:/g, ''],
      [/(?:error )?line \d+ at position \d+|dml operation to table \S+ failed on (?=column)/g, ''],
      [/(?<=row values: )[^]*|(?<=variant value ).*(?= to )|(?<=(?:\btime|can't parse) )'.*?'(?!\w)/g, '#'],
    ],
  },
};
