// Decides whether an incremental table will hold what it should, from counts alone.
import { count, number } from '../../../lib/util/text.js';
import { keepsQuery, type Node } from '../../pipelines/graph.js';
import { type Fact, uncheckedFact } from '../evidence.js';

/** How a table differs from its own query run from scratch. */
export interface Staleness {
  missing: number;
  /** Rows that the query no longer gives: history, or duplicates. */
  surplus: number;
  duplicates: number;
  columns: { column: string; rows: number }[];
  /** Columns of the query that the table lacks, or has in another type. */
  absentColumns: string[];
  retypedColumns: string[];
}

/** The table after its newest rows were deleted and it ran again, against the table before that. */
export interface Reload {
  deleted: number;
  missing: number;
  /** Rows that it has twice, or with other values. */
  wrong: number;
}

/** What further runs do. An `error` stops them. */
export interface Rehearsal {
  error?: string;
  /** Rows that a second run adds, removes or changes, although nothing new was loaded. */
  unsettled: number;
  /** Absent when that could not be tried. */
  reload?: Reload;
  /** The same with the old code, which excuses as many differences. */
  oldReload?: Reload;
}

export interface IncrementalEvidence {
  node: Node;
  /** After the next ordinary run. */
  now: Staleness;
  /** The same for the old code. Absent when it does not build. */
  before?: Staleness;
  /** The repair is to the way that this table is loaded, so being no worse than the failing code is not enough. */
  mustBeComplete: boolean;
  /** Without `before`: whether the change can alter a column, or with no column, the rows. */
  canAlter: (column?: string) => boolean;
  rehearsal?: Rehearsal;
}

/** What was already stale under the old code is not caused by the change. */
export function decideIncremental(evidence: IncrementalEvidence): Fact[] {
  const { node, now, before, mustBeComplete, canAlter, rehearsal } = evidence;
  const { name } = node;
  const facts: Fact[] = [];
  const foundOn = 'full_rebuild';
  const run = keepsQuery(node) ? 'an ordinary refresh' : 'an incremental run';
  const add = (rows: number, what: string, column?: string) => {
    const message = `After ${run}, ${what}.`;
    if (rows > 0) facts.push({ condition: 'needs_backfill', node, column, rows, message, foundOn });
  };
  const excused = mustBeComplete ? undefined : before;
  const isNew = (list: 'absentColumns' | 'retypedColumns') => (column: string) =>
    before ? !before[list].includes(column) : canAlter(column);
  const note = (message: string, column: string) =>
    facts.push({ condition: 'needs_backfill', node, column, message, foundOn, isSchemaOnly: true });
  for (const column of now.absentColumns.filter(isNew('absentColumns')))
    note(`${name} never gets the new column ${column}: ${run} does not add it.`, column);
  for (const column of now.retypedColumns.filter(isNew('retypedColumns')))
    note(`${name}.${column} keeps its old type: ${run} does not change it.`, column);
  for (const { column, rows } of now.columns) {
    const staleBefore = excused?.columns.find((other) => other.column === column)?.rows ?? 0;
    if ((before || mustBeComplete || canAlter(column)) && rows > staleBefore)
      add(rows, `${name}.${column} differs from a full rebuild in ${count(rows, 'row')}`, column);
  }
  const missing = before || mustBeComplete || canAlter() ? now.missing - (excused?.missing ?? 0) : 0;
  add(missing, `${name} is missing ${count(missing, 'row')} that a full rebuild has`);
  const surplus = Math.max(before ? now.surplus - before.surplus : 0, excused ? 0 : now.duplicates);
  add(surplus, `${name} keeps ${count(surplus, 'row')} that the new code would not produce`);
  return rehearsal ? [...facts, ...decideRehearsal(node, rehearsal)] : facts;
}

export function decideRehearsal(node: Node, { error, unsettled, reload, oldReload }: Rehearsal): Fact[] {
  const { name } = node;
  const fact = (message: string): Fact[] => [
    { condition: 'needs_backfill', node, message, foundOn: 'later_load' },
  ];
  if (error) return fact(`A second run of ${name} fails: ${error}`);
  if (unsettled > 0)
    return fact(`A second run of ${name}, with no new input, adds or changes ${count(unsettled, 'row')}.`);
  if (!reload || (oldReload && oldReload.missing >= oldReload.deleted))
    return [
      uncheckedFact(
        `How ${name} loads new rows was not checked: its newest rows could not be loaded again.`,
        node,
      ),
    ];
  const { deleted, missing, wrong } = reload;
  const trial = `with its newest ${count(deleted, 'row')} deleted, a run`;
  if (missing >= deleted) return fact(`${name} may never load a new row: ${trial} adds none back.`);
  if (missing > (oldReload?.missing ?? 0))
    return fact(`${name} skips new rows: ${trial} leaves out ${number(missing)}.`);
  if (wrong > (oldReload?.wrong ?? 0))
    return fact(`${name} loads new rows differently: ${trial} repeats or alters ${number(wrong)}.`);
  return [];
}
