// A union of stars matches columns by position, so it breaks when one of its tables adds or moves a column.
import type { Node } from '../../pipelines/graph.js';
import { matchKeywordCase } from '../../sql/column-uses.js';
import type { Grammar } from '../../sql/parser.js';
import { findProviders, findUnions } from '../../sql/selects.js';
import { codeTokens, is, splice, tokenEnd } from '../../sql/tokens.js';
import { type FailureContext, type Input, oncePerContext, tableNames } from '../playbooks/playbook.js';
import type { CauseCheck } from './cause.js';
import { isReplayable, passesWith } from './replay.js';
import { findPassedOnTables, formatColumn } from './upstream.js';

interface MovedColumns {
  reader: Node;
  /** The union's tables, nearest the source. */
  tables: Input[];
  /** Those whose columns differ from the last good run's, if that is known. */
  changed: Input[];
}

export function unionByName(sql: string, grammar: Grammar): string {
  const tokens = codeTokens(sql, grammar);
  const splices = tokens.flatMap((token, at) => {
    const last = at + Number(is(tokens[at + 1], 'all', 'distinct'));
    const end = tokenEnd(tokens[last]);
    const isByPosition = is(token, 'union') && !is(tokens[last + 1], 'by');
    return isByPosition ? { start: end, end, text: ` ${matchKeywordCase(sql, 'by name')}` } : [];
  });
  return splice(sql, splices);
}

const namesOf = ({ table }: Input) => table.columns.map(({ name }) => name.toLowerCase());

export const findMovedColumns = oncePerContext(async (context): Promise<MovedColumns | undefined> => {
  const { fault, grammar } = context;
  const { graph } = await context.lineage();
  for (const reader of graph.upstream(fault.node ? [fault.node] : []).filter(isReplayable)) {
    const { sql = '' } = reader;
    const unions = /union/i.test(sql) ? findUnions(sql, grammar) : [];
    const branches = unions.flat();
    if (!branches.every(({ items }) => items.some(({ star }) => star))) continue;
    const read = branches.flatMap(({ sources }) => sources.flatMap((source) => findProviders(source, '')));
    const inputs = context
      .inputTables(reader)
      .filter(({ node }) =>
        read.some((parts) => parts !== true && tableNames(node).includes(parts.at(-1) ?? '')),
      );
    const lists = inputs.map(namesOf).sort((a, b) => a.length - b.length);
    const [shortest = []] = lists;
    // A column that was renamed needs more than matching by name.
    const hasSameNames = lists.every((names) => shortest.every((name) => names.includes(name)));
    if (!hasSameNames || new Set(lists.map(String)).size < 2) continue;
    const byName = (text: string) => (text === sql ? unionByName(text, grammar) : text);
    if (
      !(await passesWith(
        context,
        inputs.map(({ node }) => node),
        byName,
      ))
    )
      continue;

    const tables = inputs.map((input) => findPassedOnTables(context, input)[0] ?? input);
    const old = context.findLastGood(reader);
    const oldNames = old && namesOf(old).filter((name) => lists.some((names) => names.includes(name)));
    const changed = tables.filter((input) => oldNames && String(namesOf(input)) !== String(oldNames));
    return { reader, tables, changed: changed.length < tables.length ? changed : [] };
  }
  return undefined;
});

export async function describeMovedColumns(
  context: FailureContext,
  { reader, tables, changed }: MovedColumns,
) {
  const [first, ...others] = [...changed, ...tables.filter((table) => !changed.includes(table))];
  const other = first && others.find((table) => String(namesOf(table)) !== String(namesOf(first)));
  if (!first || !other) return `${reader.name} unions tables whose columns are in different orders.`;
  const [own, theirs] = [namesOf(first), namesOf(other)];
  const unmatched = [...own, ...theirs].filter((name) => !own.includes(name) || !theirs.includes(name));
  const moved = unmatched.length > 0 ? unmatched : own.filter((name, at) => theirs[at] !== name);
  const how = `${moved
    .slice(0, 5)
    .map((name) => `\`${name}\``)
    .join(
      ', ',
    )} ${moved.length > 1 ? 'are' : 'is'} ${unmatched.length > 0 ? 'in only one of them' : 'in other positions'}`;
  const origin =
    changed.length > 0
      ? ` It is ${formatColumn(first)} that changed.${await context.describeOrigin(first)}`
      : '';
  return `${formatColumn(first)} and ${formatColumn(other)} do not list the same columns in the same order: ${how}. ${reader.name} unions them with \`select *\`, which matches columns by position.${origin}`;
}

export const movedColumnsCause: CauseCheck = async (context) => {
  const moved = await findMovedColumns(context);
  if (!moved) return undefined;
  const [changed] = moved.changed;
  return {
    title: `The tables that ${moved.reader.name} unions have different columns`,
    root_cause: await describeMovedColumns(context, moved),
    owner: changed?.node.owner,
    next_step: `List the columns in each branch of the union in ${moved.reader.name}.`,
  };
};
