// Applies the copier's steps to one database of the sandbox.
import { type Client, isServerError } from '../../../../lib/warehouses/postgres/connection.js';
import { literal, shortName } from '../../../sql/names.js';
import { localName, OWN_SCHEMA } from '../catalog-sql.js';
import { recordOriginals } from '../writes.js';
import type { CopyStep } from './copier.js';
import type { Definition } from './definitions.js';
import { hasRows, isRelation, type ProductionObject } from './inventory.js';
import { EXACT_TEXT } from './production.js';
import { loadRows, type SavedRows } from './rows.js';

export const NOT_COPIED = /the sandbox has no copy of (.+?)(?:"|$)|permission denied for table (.+)/m;

/** The planner calls it even for an empty table, because it is marked immutable. */
export const REFUSAL_FUNCTION = `create function ${OWN_SCHEMA}.refuse(reason text) returns boolean immutable language plpgsql
  as $$ begin raise insufficient_privilege using message = reason; end $$`;

export interface Target {
  /** No superuser, since loading a row can run production's functions. Triggers and row-level security do not apply to it. */
  loader: Client;
  /** The role that the project's SQL runs as, quoted. */
  owner: string;
  /** Runs a statement of midwatch's own on the catalog, as the superuser. */
  asSuperuser(sql: string): Promise<void>;
  /** Told of each object that the sandbox's server cannot hold, with the error. */
  onFailure(object: ProductionObject, error: string): void;
}

export function applyStep(target: Target, step: CopyStep): Promise<void> {
  return 'definitions' in step ? define(target, step.definitions) : load(target, step.table, step.rows);
}

/** Returns the server's error. */
async function attempt({ loader }: Target, work: () => Promise<unknown>): Promise<string | undefined> {
  try {
    await work();
    return undefined;
  } catch (error) {
    // Out of disk or memory, or shut down.
    if (!isServerError(error) || /^5[37]/.test(error.code ?? '')) throw error;
    await loader.query('rollback');
    return error.message;
  }
}

/** Objects can need each other in any order, so what fails is tried again while others succeed. */
async function define(target: Target, definitions: Definition[]): Promise<void> {
  const { loader, owner } = target;
  const created: ProductionObject[] = [];
  const errors = new Map<Definition, string>();
  const inOrder = definitions.toSorted((a, b) => a.stage - b.stage || toOid(a) - toOid(b));
  for (let pending = inOrder, before = Infinity; pending.length < before; pending = [...errors.keys()]) {
    before = pending.length;
    errors.clear();
    for (const definition of pending) {
      const { object, stage, sql } = definition;
      const error = await attempt(target, () =>
        loader.query(`set local role ${owner}; ${EXACT_TEXT}; ${sql}`),
      );
      if (error) errors.set(definition, error);
      else if (stage === 0) created.push(object);
    }
  }
  // Without a plain index, the results are the same.
  for (const [{ object, sql }, error] of errors)
    if (!sql.startsWith('CREATE INDEX')) target.onFailure(object, error);
  // Last, since adding a foreign key reads its tables.
  for (const table of created) await loader.query(refuseReads(table).join(';'));
  await recordOriginals(loader, created.filter(isRelation));
}

const toOid = ({ object }: Definition) => Number(object.id.split(' ')[1]);

/**
 * A table without its rows must fail, and never look empty. A restrictive policy counts only beside a permissive one.
 * A materialized view without data fails by itself.
 */
function refuseReads(table: ProductionObject): string[] {
  if (!hasRows(table) || table.kind === 'materialized') return [];
  const reason = table.isReadable
    ? `the sandbox has no copy of ${shortName(table)}`
    : `permission denied for table ${table.name}`;
  return [
    `alter table ${localName(table)} enable row level security, force row level security`,
    ...['permissive', 'restrictive'].map(
      (kind) =>
        `create policy midwatch_${kind} on ${localName(table)} as ${kind} using (${OWN_SCHEMA}.refuse(${literal(reason)}))`,
    ),
  ];
}

async function load(target: Target, table: ProductionObject, rows: SavedRows | undefined): Promise<void> {
  const { loader } = target;
  const name = localName(table);
  const found = await loader.query('select where to_regclass($1) is not null', [name]);
  // A DROP ... CASCADE may have removed it.
  if (!rows || found.rowCount === 0) return;
  const setKind = (kind: string, isFilled: boolean) =>
    target.asSuperuser(
      `update pg_class set relkind = '${kind}', relispopulated = ${isFilled} where oid = ${literal(name)}::regclass`,
    );
  // A refresh would give today's rows, and not production's. Only a table accepts COPY.
  const isMaterialized = table.kind === 'materialized';
  if (isMaterialized) await setKind('r', true);
  const error = await attempt(target, async () => {
    await loader.query(`begin; ${EXACT_TEXT}; set local search_path to default`);
    if (!isMaterialized)
      await loader.query(`drop policy midwatch_permissive on ${name}; drop policy midwatch_restrictive on ${name};
        alter table ${name} disable row level security, no force row level security`);
    await loadRows(loader, name, rows);
    await loader.query(`commit; analyze ${name}`);
  });
  if (isMaterialized) await setKind('m', !error);
  if (error) target.onFailure(table, error);
}
