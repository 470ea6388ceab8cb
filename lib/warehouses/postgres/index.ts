import type { WarehouseType } from '../warehouse-type.js';
import { findLocationProblem, isOnPostgres, LOCATION_FORMAT, URL_VARIABLE } from './location.js';

export const postgres: WarehouseType = {
  id: 'postgres',
  name: 'PostgreSQL',
  location: {
    format: LOCATION_FORMAT,
    isFile: false,
    matches: isOnPostgres,
    findProblem: findLocationProblem,
  },
  secrets: [URL_VARIABLE, 'PGPASSWORD'],
  variables: [
    ...['BIN', 'MAX_COPY_MB', 'LOCK_SECONDS'].map((name) => `MIDWATCH_POSTGRES_${name}`),
    ...['HOST', 'PORT', 'USER', 'PASSFILE', 'SSLMODE', 'SSLROOTCERT', 'SSLCERT', 'SSLKEY'].map(
      (name) => `PG${name}`,
    ),
  ],
  dbt: {
    adapter: 'dbt-postgres',
    macros: ['postgres_escape_comment', 'postgres_get_relations'],
    // Without a login of its own, a run reads production with the profile's.
    isCredential: (key, target) =>
      target.type === 'postgres' && key.startsWith('pass') && Boolean(process.env[URL_VARIABLE]),
  },
  datahubPlatform: 'postgres',
  systemSchemas: ['pg_catalog'],
  unsafeNames: {
    anywhere:
      /^(dblink\w*|lo_(import|export|get|put|unlink|from_bytea)|set_config|(query|cursor)_to_xml\w*|ts_(stat|rewrite)|aws_(s3|lambda)|pg_((read|ls|file|sleep|advisory|try_advisory|logical|create|drop|replication|stat_reset|user_mapping)\w*|stat_file|(terminate|cancel)_backend|reload_conf|authid|shadow|settings|subscription))$/,
    called:
      /^(pg_(?!typeof|input_is_valid|\w*size)\w+|setval|crosstab\d?|connectby|http(_(get|post|put|patch|delete|head))?|schedule(_in_database)?)$/,
  },
  errors: {
    aboutCode:
      /^\s*(?:ERROR: +)?(?:(?:column|relation|function|operator|type|schema) .*(?:does not exist|is ambiguous|must appear in the GROUP BY)|syntax error at |missing FROM-clause entry|permission denied for )/m,
    aboutData:
      /\binvalid input (?:syntax|value) for |\bviolates (?:[\w-]+ ){1,2}constraint|\bfield value out of range: |" is out of range for type|\bmalformed \w+ literal|\binvalid value ".*" for "|\bcould not create unique index/,
    heading: /^\s*(?:ERROR|DETAIL|HINT|CONTEXT): +/,
    unquotedValue: /(?<=\)=\().*|(?<=Failing row contains |JSON data, line \d+: ).*/,
    wholeRow: /(?<=Failing row contains )[^]*/,
    // The hints, and the bad value, key or row.
    noise: [
      [/^\s*hint: {2}.*$/gm, ''],
      [
        /^(\s*(?:error: +)?(?:invalid input (?:syntax|value) for [^:\n]+|malformed \w+ literal): )".*/gm,
        '$1#',
      ],
      [/^\s*(?:detail: {2}(?:token|expected) |context: {2}json data, ).*$/gm, ''],
      [/(?<=^\s*detail: {2}(?:failing row contains |key \(.*?\)=)).*/gm, '#'],
    ],
  },
};
