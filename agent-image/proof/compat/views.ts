// The files of one compatibility view. The same intent always gives the same text.
import { posix } from 'node:path';
import { parentIn } from '../../pipelines/dbt/uncompiled.js';
import type { Node } from '../../pipelines/graph.js';
import type { Column } from '../../sandbox/warehouse.js';
import { canMean, tablesRead } from '../../sql/names.js';
import { splice, tokenize } from '../../sql/tokens.js';
import type { Evidence } from '../evidence.js';
import type { Mapping } from './intents.js';

export function viewNameOf({ node, intent }: Mapping): string {
  return `${node.name}_${intent.kind === 'rename' ? 'compat' : 'legacy'}`;
}

interface Surroundings {
  evidence: Evidence;
  /** The views that stand in for this one's inputs. */
  others: Mapping[];
  /** The table's, as the base builds it. */
  columns: Column[];
  testFolder: string;
  /** Whether a column's name needs no quotes. */
  isPlain: (name: string) => boolean;
}

/** The view and its test, by path. */
export function filesOf(mapping: Mapping, around: Surroundings): Map<string, string> {
  const { node, intent } = mapping;
  const { evidence, columns, testFolder, isPlain } = around;
  const isDbt = evidence.workspace.pipeline.kind === 'dbt';
  const name = viewNameOf(mapping);
  const spelt = (column: string) =>
    isPlain(column) ? column.toLowerCase() : evidence.workspace.warehouse.dialect.quote(column);
  const refer = (model: string, { relation }: Node) =>
    isDbt
      ? `{{ ref('${model}') }}`
      : `${spelt(relation?.schema ?? '')}.${spelt(evidence.workspace.warehouse.dialect.folded(model))}`;
  const [view, table] = [refer(name, node), refer(node.name, node)];

  const renamed = (column: string) =>
    intent.kind === 'rename'
      ? intent.renames.find(({ from }) => from === column.toLowerCase())?.to
      : undefined;
  const stored = (lower: string) =>
    evidence.effects
      .find((each) => each.node === node)
      ?.change.added_columns.find((column) => column.toLowerCase() === lower) ?? lower;
  const list = columns.map(({ name: column }) => {
    const to = renamed(column);
    return `    ${to ? `${spelt(stored(to))} as ` : ''}${spelt(column)}`;
  });
  const query =
    intent.kind === 'rename'
      ? `select\n${list.join(',\n')}\nfrom ${table}`
      : oldQuery(mapping, around, refer);
  const purpose = `-- ${node.name} with its old ${intent.kind === 'rename' ? 'column names' : 'logic'}, for readers that have yet to move.`;
  // The last config wins, so it follows any that the old query has.
  const sql = isDbt
    ? `${purpose}\n${query.trim()}\n\n{{ config(materialized='view', alias='${name}') }}\n`
    : `${purpose}\ncreate or replace view ${view} as\n${query.trim()};\n`;

  const { shared, duplicates } = evidence.effects.find((each) => each.node === node)?.change ?? {};
  const key = (duplicates?.before ? [] : (shared?.key ?? [])).map(spelt).join(', ');
  const test =
    intent.kind === 'rename'
      ? `-- It has a row for each of ${node.name}.\nselect 1 as differs where (select count(*) from ${view}) <> (select count(*) from ${table})`
      : key
        ? `-- It keeps the old grain.\nselect ${key} from ${view} group by ${key} having count(*) > 1`
        : `-- It is not empty.\nselect count(*) as total from ${view} having count(*) = 0`;
  return new Map([
    [posix.join(posix.dirname(node.file ?? ''), `${name}.sql`), sql],
    [posix.join(testFolder, `assert_${name}.sql`), `${test}\n`],
  ]);
}

/** The base's own text, reading the stand-in of each input that has changed too. */
function oldQuery(
  { old }: Mapping,
  { evidence, others }: Surroundings,
  refer: (model: string, node: Node) => string,
): string {
  const standIn = (other: Mapping) => refer(viewNameOf(other), other.node);
  if (old.template === undefined) {
    const splices = tablesRead(old.sql ?? '').flatMap(({ parts, last, alias, start, end }) => {
      const other = others.find(({ old: { relation } }) => relation && canMean(parts, relation));
      return other ? [{ start, end, text: standIn(other) + (alias ? '' : ` as ${last}`) }] : [];
    });
    return splice(old.sql ?? '', splices);
  }
  const splices = tokenize(old.template).flatMap(({ text, start }) => {
    const parent = parentIn(text, evidence.before.parentsOf(old));
    const other = others.find(({ node }) => node.id === parent?.id);
    return other ? [{ start, end: start + text.length, text: standIn(other) }] : [];
  });
  return splice(old.template, splices);
}
