// Chooses how to restore each table, from its kind, its retention and what writes it, and writes the scripts.
import { createHash } from 'node:crypto';
import { exactName, literal } from '../../../../lib/warehouses/snowflake/names.js';
import type { Graph, Node } from '../../../pipelines/graph.js';
import { isStored, sameColumns } from '../../../proof/rollback-steps.js';
import { ansiName, sameRelation } from '../../../sql/names.js';
import type { StoredTable } from '../inventory.js';

const MAX_NAME = 255;
/** So that each script fits in a pull request's description. */
const MAX_SCRIPT = 3500;

export const QUERY_ID = '<query id>';

/** `now.isDynamic` is as production would have it: the sandbox builds a plain table in its place. */
export type RestorePlan = { now: StoredTable } & (
  | { by: 'time travel'; was: StoredTable }
  | { by: 'clone'; was: StoredTable; why: string }
  /** An Iceberg or a hybrid table, which cannot be cloned and swapped as a plain table is. */
  | { by: 'copy'; was: StoredTable }
  /** A dynamic table's rows come from its definition. */
  | { by: 'definition'; was: StoredTable }
  | { by: 'drop'; was?: StoredTable }
);

export function planRestore(graph: Graph, production: StoredTable[], built: StoredTable): RestorePlan {
  const was = production.find((table) => sameRelation(table, built));
  const writers = graph.nodes.filter(({ relation }) => sameRelation(relation, built));
  const now = { ...built, isDynamic: writers.some(isDynamic) };
  if (!was || !isStored(was)) return { by: 'drop', was, now };
  if (was.isDynamic) return { by: 'definition', was, now };
  if (was.format) return { by: 'copy', was, now };
  const isReplaced = !writers.every(writesRows) || graph.nodes.some((node) => redefines(node, was));
  const why = [
    isReplaced && 'CREATE OR REPLACE, which its build can run, makes a new table with no history',
    !isReplaced && !sameColumns(was, now) && 'the columns change before the first write',
    was.retentionDays === 0 && 'the retention is 0 days',
    was.isTransient && 'a transient table has at most one day of history, and no Fail-safe',
  ].filter(Boolean);
  return why.length > 0 ? { by: 'clone', was, now, why: why.join('; ') } : { by: 'time travel', was, now };
}

export function isDynamic({ materialization, task, calls, frame = '' }: Node): boolean {
  return (
    materialization === 'dynamic_table' || (task !== undefined && !calls && frame.includes(' dynamic table '))
  );
}

/** Its file holds a CREATE OR REPLACE TABLE that the sandbox leaves out, and a deployment would run. */
export function redefines({ frame = '' }: Node, table?: { name: string }): boolean {
  return [...frame.matchAll(/create or replace (?:transient )?table ([^(]+)\(/g)].some(
    ([, name = '']) =>
      !table ||
      name.replaceAll('"', '').split(' . ').at(-1)?.trim().toLowerCase() === table.name.toLowerCase(),
  );
}

function writesRows({ materialization = '', frame = '', calls }: Node): boolean {
  if (calls?.deletesFirst) return true;
  return /^(incremental|snapshot)$/.test(materialization) || frame.startsWith('insert overwrite ');
}

/** DDL commits at once, so a script makes all its clones before it touches a table that people read. */
interface Statements {
  clones?: string[];
  changes?: string[];
}

/** No script uses OR REPLACE: run again after deploying, it would overwrite the good rows with the bad. */
export class RestoreScripts {
  constructor(private readonly runId: string) {}

  snapshot(plans: RestorePlan[]): string[] {
    const backUp = (table: StoredTable) =>
      table.format
        ? `create table ${this.siblingName(table, 'BACKUP')} as select * from ${ansiName(table)}`
        : clone(table, this.siblingName(table, 'BACKUP'), ansiName(table));
    return batchScripts(plans.map(({ was }) => ({ clones: was && [backUp(was)] })));
  }

  /** `queryId` is that of the first write, for the tables that Time Travel restores. */
  restore(plans: RestorePlan[], queryId = QUERY_ID): string[] {
    return batchScripts(
      plans.map(({ by, was, now }): Statements => {
        if (by === 'drop' || by === 'definition') return { changes: [drop(now)] };
        if (by === 'copy') return { changes: refill(was, this.siblingName(was, 'BACKUP')) };
        const copy = this.siblingName(was, 'COPY');
        const source =
          by === 'clone'
            ? this.siblingName(was, 'BACKUP')
            : `${ansiName(was)} before(statement => ${literal(queryId)})`;
        return {
          clones: [clone(was, copy, source)],
          changes:
            now.isView || now.isDynamic
              ? [drop(now), `alter table ${copy} rename to ${ansiName(was)}`]
              : [`alter table ${ansiName(was)} swap with ${copy}`],
        };
      }),
    );
  }

  /** In the table's own schema: a clone elsewhere loses the masking that it inherits. */
  private siblingName(table: StoredTable, purpose: 'BACKUP' | 'COPY'): string {
    const suffix = `_MIDWATCH_${purpose}_${this.runId.replace(/\W/g, '_').toUpperCase().slice(-64)}`;
    const letters = Array.from(table.name);
    const maxLength = MAX_NAME - suffix.length;
    const hash = createHash('sha256').update(table.name).digest('hex').slice(0, 8).toUpperCase();
    const stem =
      letters.length <= maxLength ? table.name : letters.slice(0, maxLength - hash.length).join('') + hash;
    return ansiName({ ...table, name: stem + suffix });
  }
}

export function drop(table: StoredTable): string {
  return `drop ${table.isView ? 'view' : table.isDynamic ? 'dynamic table' : 'table'} if exists ${ansiName(table)}`;
}

/** In place, so that the table keeps its kind, its keys and its grants. */
function refill(table: StoredTable, backup: string): string[] {
  const columns = table.columns.map(({ name }) => exactName(name)).join(', ');
  return [
    'begin',
    `delete from ${ansiName(table)}`,
    `insert into ${ansiName(table)} (${columns}) select * from ${backup}`,
    'commit',
  ];
}

/** A transient table cannot be cloned to a permanent one, and a permanent one must keep its Fail-safe. */
function clone({ isTransient }: StoredTable, name: string, source: string): string {
  return `create ${isTransient ? 'transient ' : ''}table ${name} clone ${source} copy grants`;
}

function batchScripts(tables: Statements[]): string[] {
  const toScript = (batch: Statements[]) =>
    [...batch.flatMap(({ clones = [] }) => clones), ...batch.flatMap(({ changes = [] }) => changes)]
      .map((statement) => `${statement};`)
      .join('\n');
  const batches: Statements[][] = [];
  for (const table of tables) {
    const batch = batches.at(-1);
    if (batch && toScript([...batch, table]).length <= MAX_SCRIPT) batch.push(table);
    else batches.push([table]);
  }
  return batches.map(toScript);
}
