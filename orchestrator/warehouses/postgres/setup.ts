// The SQL that gives a deployment a role that only reads.
import pg from 'pg';
import { dollarQuote } from '../../../lib/warehouses/postgres/sql-text.js';
import { URL_VARIABLE } from '../../../lib/warehouses/postgres/location.js';

export const DEFAULT_ROLE = 'midwatch_reader';

/** Without `schemas`, the role reads every table. It needs no superuser, and can be run again. */
export function setupScript(roleName: string, schemas: string[]): string {
  const role = pg.escapeIdentifier(roleName);
  const name = pg.escapeLiteral(roleName);
  const reading =
    schemas.length === 0
      ? [
          '-- Every table, now and later. On PostgreSQL 13, or if you may not grant this, use --schema instead.',
          `GRANT pg_read_all_data TO ${role};`,
        ]
      : schemas.flatMap((schema) => grantSchema(schema, roleName));
  return [
    "-- Run this in each pipeline's database, on the primary, as a role that may create roles.",
    `-- Then set a password with psql's \\password, and put the login in ${URL_VARIABLE}.`,
    'BEGIN;',
    doBlock(
      `IF NOT EXISTS (SELECT FROM pg_roles WHERE rolname = ${name}) THEN`,
      `  CREATE ROLE ${role} LOGIN;`,
      'END IF;',
      `EXECUTE format('GRANT CONNECT ON DATABASE %I TO %I', current_database(), ${name});`,
    ),
    `ALTER ROLE ${role} SET default_transaction_read_only = on;`,
    ...reading,
    "-- Other roles' queries in pg_stat_statements, for outside readers and costs.",
    doBlock(
      `GRANT pg_read_all_stats TO ${role};`,
      'EXCEPTION WHEN insufficient_privilege THEN',
      "  RAISE WARNING 'You may not grant pg_read_all_stats, so midwatch will report outside readers as unknown.';",
    ),
    'COMMIT;',
  ].join('\n');
}

function grantSchema(schemaName: string, roleName: string): string[] {
  const [schema, role] = [schemaName, roleName].map(pg.escapeIdentifier);
  const [schemaText, roleText] = [schemaName, roleName].map(pg.escapeLiteral);
  const later = (kind: string) =>
    `  EXECUTE format('ALTER DEFAULT PRIVILEGES FOR ROLE %s IN SCHEMA %I GRANT SELECT ON ${kind} TO %I', builder, ${schemaText}, ${roleText});`;
  return [
    `GRANT USAGE ON SCHEMA ${schema} TO ${role};`,
    ...['TABLES', 'SEQUENCES'].map((kind) => `GRANT SELECT ON ALL ${kind} IN SCHEMA ${schema} TO ${role};`),
    "-- A build replaces its tables, so their owners' later ones need the grant too. You must be a member of those roles.",
    `DO ${dollarQuote(
      [
        'DECLARE builder regrole; BEGIN',
        '  FOR builder IN SELECT DISTINCT coalesce(relowner, nspowner) FROM pg_namespace AS n LEFT JOIN pg_class ON relnamespace = n.oid',
        `    WHERE nspname = ${schemaText} LOOP`,
        ...['TABLES', 'SEQUENCES'].map((kind) => `  ${later(kind)}`),
        '  END LOOP;',
        'END',
      ].join('\n'),
    )};`,
  ];
}

function doBlock(...lines: string[]): string {
  return `DO ${dollarQuote(['BEGIN', ...lines.map((line) => `  ${line}`), 'END'].join('\n'))};`;
}
