// Plans compatibility views and writes their files. The same intent always gives the same text.
import { posix } from 'node:path';
import type { Intent } from '../../../lib/contracts/proof.js';
import { findCalledParent } from '../../pipelines/dbt/uncompiled.js';
import type { Node } from '../../pipelines/graph.js';
import type { Column } from '../../sandbox/warehouse.js';
import { canMean, tablesRead } from '../../sql/names.js';
import { splice, tokenize } from '../../sql/tokens.js';
import type { Renames } from '../drift/drift.js';
import type { Effect, MeasuredChange } from '../evidence.js';

/** A table whose old readers need a view, and what the change does to it. */
export interface ViewPlan extends Pick<Effect, 'node' | 'change'> {
  /** In the base commit. */
  old: Node;
  intent: Intent;
}

/** One for each table whose old columns or values are gone. A string says why no view can replace it. */
export function planViews(
  { effects, before }: MeasuredChange,
  renames: Renames,
): Map<Node, ViewPlan | string> {
  const plans = new Map<Node, ViewPlan | string>();
  for (const effect of effects) {
    const { node, change } = effect;
    const old = before.graph.get(node.id);
    const intent = old && inferIntent(effect, renames.get(node.id) ?? new Map<string, string>());
    if (old && intent)
      plans.set(
        node,
        (intent.kind === 'redefinition' && explainNoView(old)) || { node, change, old, intent },
      );
  }
  return plans;
}

function inferIntent(
  { node, change, columns, altersRows }: Effect,
  renames: Map<string, string>,
): Intent | undefined {
  const lost = change.removed_columns.map((name) => name.toLowerCase()).filter((name) => !renames.has(name));
  if (altersRows || columns.length + lost.length > 0)
    return { kind: 'redefinition', model: node.name, columns: [...columns, ...lost] };
  return renames.size > 0
    ? { kind: 'rename', model: node.name, renames: [...renames].map(([from, to]) => ({ from, to })) }
    : undefined;
}

/** The old logic is kept as a view, so it must be a plain query. */
function explainNoView({ name, materialization = '', sql, hasHooks, file }: Node): string | undefined {
  if (!/^(table|view)$/.test(materialization))
    return `${name} is ${materialization}, so no view can give its old rows.`;
  return !sql || hasHooks || !file ? `${name} is not a single query in this project.` : undefined;
}

export function viewName({ node, intent }: ViewPlan): string {
  return `${node.name}_${intent.kind === 'rename' ? 'compat' : 'legacy'}`;
}

interface ViewContext {
  measured: MeasuredChange;
  /** All the views. One may replace another's input. */
  chosen: ViewPlan[];
  testFolder: string;
  /** The names that need no quotes. */
  plain: Set<string>;
}

/** The view and its test, each with its path. `columns` are the table's in the base. */
export function writeViewFiles(plan: ViewPlan, columns: Column[], context: ViewContext): [string, string][] {
  const { node, intent, change } = plan;
  const { measured, testFolder, plain } = context;
  const { quote, folded } = measured.workspace.warehouse.dialect;
  const isDbt = measured.workspace.pipeline.kind === 'dbt';
  const name = viewName(plan);
  const identifier = (column: string) => (plain.has(column) ? column.toLowerCase() : quote(column));
  const refer = (model: string, { relation }: Node) =>
    isDbt ? `{{ ref('${model}') }}` : `${identifier(relation?.schema ?? '')}.${identifier(folded(model))}`;
  const [view, table] = [refer(name, node), refer(node.name, node)];

  const renamed = (column: string) =>
    intent.kind === 'rename'
      ? intent.renames.find(({ from }) => from === column.toLowerCase())?.to
      : undefined;
  const storedName = (lower: string) =>
    change.added_columns.find((column) => column.toLowerCase() === lower) ?? lower;
  const list = columns.map(({ name: column }) => {
    const to = renamed(column);
    return `    ${to ? `${identifier(storedName(to))} as ` : ''}${identifier(column)}`;
  });
  const query =
    intent.kind === 'rename' ? `select\n${list.join(',\n')}\nfrom ${table}` : oldQuery(plan, context, refer);
  const purpose = `-- ${node.name} with its old ${intent.kind === 'rename' ? 'column names' : 'logic'}, for readers that have not migrated yet.`;
  // The last config wins, so it follows any that the old query has.
  const sql = isDbt
    ? `${purpose}\n${query.trim()}\n\n{{ config(materialized='view', alias='${name}') }}\n`
    : `${purpose}\ncreate or replace view ${view} as\n${query.trim()};\n`;

  const { shared, duplicates } = change;
  const key = (duplicates?.before ? [] : (shared?.key ?? [])).map(identifier).join(', ');
  const test =
    intent.kind === 'rename'
      ? `-- It has a row for each of ${node.name}.\nselect 1 as differs where (select count(*) from ${view}) <> (select count(*) from ${table})`
      : key
        ? `-- It keeps the old grain.\nselect ${key} from ${view} group by ${key} having count(*) > 1`
        : `-- It is not empty.\nselect count(*) as total from ${view} having count(*) = 0`;
  return [
    [posix.join(posix.dirname(node.file ?? ''), `${name}.sql`), sql],
    [posix.join(testFolder, `assert_${name}.sql`), `${test}\n`],
  ];
}

/** The base's SQL, with each changed input replaced by its view. */
function oldQuery(
  plan: ViewPlan,
  { measured, chosen }: ViewContext,
  refer: (model: string, node: Node) => string,
): string {
  const { old } = plan;
  const others = chosen.filter((other) => other !== plan);
  const viewReference = (other: ViewPlan) => refer(viewName(other), other.node);
  if (old.template === undefined) {
    const splices = tablesRead(old.sql ?? '').flatMap(({ parts, last, alias, start, end }) => {
      const other = others.find(({ old: { relation } }) => relation && canMean(parts, relation));
      return other ? [{ start, end, text: viewReference(other) + (alias ? '' : ` as ${last}`) }] : [];
    });
    return splice(old.sql ?? '', splices);
  }
  const splices = tokenize(old.template).flatMap(({ text, start }) => {
    const parent = findCalledParent(text, measured.before.graph.getParents(old));
    const other = others.find(({ node }) => node.id === parent?.id);
    return other ? [{ start, end: start + text.length, text: viewReference(other) }] : [];
  });
  return splice(old.template, splices);
}
