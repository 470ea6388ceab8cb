import type { WarehouseType } from '../warehouse-type.js';

export const duckdb: WarehouseType = {
  id: 'duckdb',
  name: 'DuckDB',
  location: {
    format: 'a DuckDB file',
    isFile: true,
    // Any text can be a path, even one with a colon.
    matches: () => true,
  },
  secrets: [],
  variables: ['MIDWATCH_DUCKDB'],
  dbt: {
    adapter: 'dbt-duckdb',
    macros: `duckdb_escape_comment external_location flight_name location_exists may_be_foreign_key_target
      normalize_incremental_predicates normalize_string_or_list register_upstream_external_models
      render_write_options restore_foreign_key_dependents write_to_file`.split(/\s+/),
    engine: 'duckdb',
  },
  datahubPlatform: 'duckdb',
  systemSchemas: ['pg_catalog'],
  errors: {
    aboutCode: /\b(Binder|Catalog|Parser|Permission) [Ee]rror\b/,
    aboutData: /\b(Conversion|Constraint|Invalid Input|Out of Range|Invalid|TransactionContext) Error: /,
    // `error(email)` and the like make a value the whole message.
    unquotedValue: /(?<=Invalid Input Error: )(?!Could not parse|Malformed JSON).*/,
    // The quoted SQL, and the suggestions.
    noise: [[/^\s*(?:line \d+:.*|\^|candidate bindings:.*|did you mean.*)\s*$/gm, '']],
  },
};
