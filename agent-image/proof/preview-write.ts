import { type Verdict, worstOf } from '../../lib/contracts/proof.js';
import { UsageError } from '../../lib/util/errors.js';
import { count } from '../../lib/util/text.js';
import { folderSqlRefusals } from '../guard/sql.js';
import { privacyOf } from '../lineage/privacy.js';
import { maskError } from '../lineage/private-errors.js';
import type { Node } from '../pipelines/graph.js';
import { catchSqlError, queryCounts, type Table, type Warehouse } from '../sandbox/warehouse.js';
import { canMean, outermost, sameRelation, shortName } from '../sql/names.js';
import { readScript } from '../sql/script.js';
import { codeTokens, is, tokenize } from '../sql/tokens.js';
import type { Workspace } from '../workspace.js';
import { keepBaseline } from './baseline.js';
import { blindSpotsAbove } from './blind-spots.js';
import { compare, type ProofContext } from './comparison.js';
import { assessConsumers } from './consumers/blast-radius.js';
import type { Diff } from './diff/diff.js';
import type { Dataset } from './diff/pairing.js';
import { compiledProject } from './downstream.js';
import type { Evidence, Fact } from './evidence.js';
import { judge, loadPolicy } from './policy.js';
import { duplicateFacts, valueFacts } from './table-facts.js';

const DML = ['insert', 'update', 'delete', 'merge'];
const NEXT_STEPS: Record<Verdict, string> = {
  pass: 'No rule objects. Nothing has been written to production: run the statement there yourself if you mean to.',
  warn: 'Read the findings first. Nothing has been written to production.',
  needs_human: "Do not run it yet. Show these findings to the table's owner, and get their yes.",
  block: 'Do not run it. Change the statement, and preview it again.',
};

/** Runs one DML statement on the sandbox, and judges what it did. */
export async function previewWrite(workspace: Workspace, text: string) {
  const { warehouse, base } = workspace;
  const sql = warehouse.dialect.portable(text);
  const target = targetOf(sql);
  const build = await compiledProject(workspace);
  const baseline = await keepBaseline(workspace, 'base', base, build);
  const { lineage, tables } = baseline;
  const table = tableNamed(workspace, tables, target);
  const node: Node = lineage.graph.nodes.findLast(({ relation }) => sameRelation(relation, table)) ?? {
    id: shortName(table),
    name: shortName(table),
    kind: 'source',
    relation: table,
    parents: [],
    fingerprint: '',
    keys: [],
  };
  const error = await catchSqlError(warehouse.run(sql));
  if (error)
    throw new UsageError(
      `The statement fails on the clone: ${await maskError(workspace, lineage.graph, error)}`,
    );

  const policy = await loadPolicy(workspace);
  baseline.fresh.add(node.id);
  const bench: ProofContext = {
    warehouse,
    baseline,
    candidate: { revision: base, build, lineage, tables, absent: [], remaining: [], faults: [], fixed: [] },
    production: tables,
    earlier: [],
    fits: (rows) => rows <= policy.budget.max_rows,
    mayShow: privacyOf(workspace, lineage).mayShow,
  };
  const comparison = await compare(bench, node);
  const { change, diff } = comparison;
  const effect = {
    node,
    change,
    columns: diff?.columns.map(({ column }) => column.toLowerCase()) ?? [],
    altersRows: !diff || diff.added + diff.removed > 0,
  };
  const evidence: Evidence = {
    workspace,
    before: lineage.graph,
    oldLineage: lineage,
    lineage,
    revision: base,
    isRepair: false,
    effects: [effect],
    history: new Map(),
  };
  const gaps = [
    ...(comparison.isExact ? [] : [`The values in ${node.name}: it is over the policy's max_rows.`]),
    ...blindSpotsAbove(warehouse, lineage.graph, lineage.graph.nodes).map(({ what }) => `${what}.`),
  ];
  const radius = await assessConsumers(evidence);
  const facts = [
    ...valueFacts(comparison),
    ...duplicateFacts(comparison, false).map((fact): Fact =>
      // The guess may be half of the real key, as with one day of rates that a second day joins.
      diff?.isKeyDeclared
        ? fact
        : { ...fact, condition: 'added_rows', message: `${fact.message} That key is a guess.` },
    ),
    ...(diff ? await fineFacts(warehouse, node, diff) : []),
    ...gaps.map((message): Fact => ({ condition: 'unchecked_values', node, message })),
    ...radius.facts,
  ];
  const findings = judge(policy, facts, evidence);
  const verdict = worstOf(findings.map((finding) => finding.verdict));
  const overwritten =
    node.materialization === 'table'
      ? ` The pipeline's next run rebuilds ${node.name}, which undoes it.`
      : '';
  return {
    verdict,
    next_step: NEXT_STEPS[verdict] + overwritten,
    diff: change,
    findings,
    owner: node.owner,
    consumers: radius.consumers,
    unchecked: [...gaps, ...radius.unchecked],
  };
}

/** The diff forgives a float's last digits and follows a column's collation. A write means even those changes. */
async function fineFacts(
  warehouse: Warehouse,
  node: Node,
  { pairing, changed, removed }: Diff,
): Promise<Fact[]> {
  const names = pairing.pairs.map((_, at) => `c${at}`);
  const values = pairing.pairs.map(
    ({ name }, at) => `md5(cast(${warehouse.dialect.quote(name)} as varchar)) as ${names[at]}`,
  );
  const rowsOf = ({ from }: Dataset) => `select ${values.join(', ')} from ${from} as dataset`;
  const gone = warehouse.dialect.exceptAll(rowsOf(pairing.before), rowsOf(pairing.after), names);
  const [all = 0] = await queryCounts(warehouse, `select count(*) from (${gone})`);
  const rows = all - changed - removed;
  const message = `${node.name} changes in ${count(rows, 'row')} that the diff counts as equal, in a float's last digits or under a collation.`;
  return rows > 0 ? [{ condition: 'changed_values', node, rows, message }] : [];
}

/** The table that the statement writes. The sandbox would hold anything else too, but could not show what it did. */
function targetOf(sql: string): string[] {
  const tokens = codeTokens(sql);
  // They would hide from us text that the warehouse runs.
  if (tokenize(sql).some(({ kind, text }) => kind === 'jinja' || text.startsWith('{#')))
    throw new UsageError('Give plain SQL, with no Jinja.');
  if (tokens.slice(0, -1).some((token) => is(token, ';')))
    throw new UsageError('Give exactly one statement.');
  const verb = tokens[is(tokens[0], 'with') ? outermost(tokens, 0, 'select', ...DML) : 0];
  const [write] = readScript(sql).writes;
  if (!is(verb, ...DML) || !write)
    throw new UsageError('Give an INSERT, UPDATE, DELETE or MERGE. DDL and other statements are refused.');
  if (
    tokens.filter((token, at) => is(token, 'into', 'delete', 'update') && !is(tokens[at - 1], 'then', 'do'))
      .length > 1
  )
    throw new UsageError('Give a statement that writes one table.');
  const [refusal] = folderSqlRefusals('', sql);
  if (refusal) throw new UsageError(`The statement ${refusal}.`);
  return write.parts;
}

function tableNamed({ warehouse }: Workspace, tables: Table[], parts: string[]): Table {
  const [name = '', schema = warehouse.home.schema, database = warehouse.home.database] = parts.toReversed();
  const table = tables.find((each) => sameRelation(each, { database, schema, name }));
  if (table?.isView) throw new UsageError(`${parts.join('.')} is a view. Write to the table that it reads.`);
  if (table) return table;
  const near = tables.find((each) => !each.isView && canMean([name], each));
  throw new UsageError(
    `${parts.join('.')} is no table of the clone.${near ? ` Did you mean ${shortName(near)}?` : ''}`,
  );
}
