// Whether the last good run had a commit, as far as the kind of error and production's tables show.
import { isUnitTest } from '../../pipelines/graph.js';
import { type Fault, isFailedAssertion } from '../../pipelines/pipeline.js';
import type { Commit } from '../../proof/breaking-commit.js';
import type { ParsedError } from '../../sandbox/errors.js';
import { loadTables } from '../../sandbox/table-set.js';
import { findQueryError, type Table } from '../../sandbox/warehouse.js';
import { tracePartly } from '../../sql/trace.js';
import type { Candidate } from '../playbooks/bad-commit/candidate.js';
import { countLacking, findColumns } from '../playbooks/bad-commit/choose.js';
import { type Change, findChanges, isSql } from '../playbooks/bad-commit/edited-files.js';
import { wordSet } from '../playbooks/bad-commit/words.js';
import type { FailureContext } from '../playbooks/playbook.js';

const MAX_TABLES = 5;

/** `reason` is a sentence for the report. */
interface LastGoodRun {
  hadCommit: boolean;
  reason: string;
}

const had = (reason: string) => ({ hadCommit: true, reason });
const lacked = (reason: string) => ({ hadCommit: false, reason });
const columnsOf = (table: Table | undefined) => table?.columns.map(({ name }) => name.toLowerCase()) ?? [];

/** Whether the code would fail on any data. Other errors in a template can come from a table or the environment. */
export function failsOnAnyData({ fault, error }: FailureContext): boolean {
  const isUnparsed =
    !fault.node && fault.file !== undefined && !/Env var required|Database Error/.test(fault.error);
  return (
    isUnparsed || error.is('syntax') || error.ungroupedColumn !== undefined || lacksDefinition(fault, error)
  );
}

/** A macro or a function is missing. It may have gone since the code that calls it was written. */
function lacksDefinition(fault: Fault, error: ParsedError): boolean {
  return (
    /' is undefined|'dict object' has no attribute|macro '\w+' takes no/.test(fault.error) ||
    (error.is('missing_object') && !error.is('missing_table'))
  );
}

/** Whether a name that is missing was wrong when it was committed. If not, its column or table has gone since. */
export async function isNameNew(
  context: FailureContext,
  candidate: Candidate,
  sql: string | undefined,
): Promise<boolean> {
  const { workspace, fault, build, production } = context;
  const { repository, job } = workspace;
  const { commit, file, name, isFromHistory } = candidate;
  if (!name || failsOnAnyData(context)) return true;
  const table = production.find(fault.node?.relation);
  const below = build.graph.downstream(fault.node ? [fault.node] : []);
  const typed = name.typed.toLowerCase();
  if (below.some(({ relation }) => columnsOf(production.find(relation)).includes(typed))) return false;
  if (isFromHistory || !table) return true;

  const before = wordSet((await repository.read(commit.parent, file)) ?? '');
  const after = wordSet(candidate.edits.get(file) ?? '');
  const added = (sql ? await findColumns(context, sql) : [])
    .map((column) => column.toLowerCase())
    .filter((column) => after.has(column) && !before.has(column));
  if (added.some((column) => !columnsOf(table).includes(column))) return true;
  if (added.some((column) => column !== name.meant.toLowerCase())) return false;
  // git fails when nothing matches.
  const wasKnown = (word: string) =>
    repository.git('grep', '-qiwF', '-e', word, commit.parent, '--', job.spec.pipeline.path).then(
      () => true,
      () => false,
    );
  return (await wasKnown(name.meant)) && !(await wasKnown(typed));
}

/** For a commit without which the fault is gone. `undefined` if nothing shows it either way. */
export async function findLastGoodRun(
  context: FailureContext,
  commit: Commit,
): Promise<LastGoodRun | undefined> {
  const { fault } = context;
  const compared = lacksDefinition(fault, context.error)
    ? await compareWithProduction(context, commit)
    : undefined;
  if (compared) return compared;
  if (failsOnAnyData(context))
    return lacked('The error does not depend on the data, so no good run had this commit.');
  if (context.error.missingColumn)
    return lacked(
      `The commit's own edit leaves \`${context.error.missingColumn}\` missing, so no good run had it.`,
    );
  if (
    isUnitTest(fault.node) &&
    isFailedAssertion(fault) &&
    commit.buildWithout?.graph.get(fault.node?.id ?? '')
  )
    return lacked('A unit test runs on fixed rows, so no good run had this commit.');
  return (await checkContract(context, commit)) ?? compareWithProduction(context, commit);
}

/** An input that changes type also breaks a contract, however old the contract is. */
async function checkContract(context: FailureContext, commit: Commit): Promise<LastGoodRun | undefined> {
  const { workspace, fault } = context;
  const { warehouse, repository } = workspace;
  const mismatches = context.error.contractMismatches;
  if (mismatches.length === 0) return undefined;
  const table = context.production.find(fault.node?.relation);
  const describe = (type = '') => type && JSON.stringify(warehouse.dialect.parseType(type.toUpperCase()));
  const isAsBuilt = ({ column, built }: (typeof mismatches)[number]) =>
    describe(table?.columns.find(({ name }) => name.toLowerCase() === column)?.type) === describe(built);
  if (table && !table.isView && mismatches.every(isAsBuilt))
    return lacked("Production's table does not meet the contract either, so no good run had this commit.");

  const isSameContract = commit.buildWithout?.graph.get(fault.node?.id ?? '')?.guards === fault.node?.guards;
  const changes: Change[] = [];
  for (const file of isSameContract ? commit.files.filter(isSql) : []) {
    const [before = '', after = ''] = [
      await repository.read(commit.parent, file),
      await repository.read(commit.id, file),
    ];
    changes.push(...findChanges(file, before, after));
  }
  // Removing a cast leaves the type to the input, so it may have done no harm until the input changed.
  const isWritten = ({ column, built, declared }: (typeof mismatches)[number]) =>
    changes.some(({ added, removed }) =>
      built && declared
        ? added.some(
            (word) =>
              warehouse.dialect.parseType(word.toUpperCase()).kind !== 'other' &&
              describe(word) === describe(built),
          )
        : wordSet([...added, ...removed].join(' ')).has(column),
    );
  return mismatches.some(isWritten)
    ? lacked('The commit itself writes what the contract refuses, so no good run had it.')
    : undefined;
}

/** Compares production's tables with the builds with and without the commit. `undefined` if nothing tells them apart. */
async function compareWithProduction(
  context: FailureContext,
  { buildWithout, parent, id: commit }: Commit,
): Promise<LastGoodRun | undefined> {
  const { workspace, build, fault, production } = context;
  const { warehouse } = workspace;
  if (!fault.node || !buildWithout) return undefined;
  const [withIt, withoutIt] = [await loadTables(warehouse, 'base'), await loadTables(warehouse, 'reverted')];
  const written = wordSet(await workspace.repository.diff(parent, commit));
  const subjects = fault.node.kind === 'test' ? build.graph.getParents(fault.node) : [fault.node];
  const models = build.graph
    .downstream(subjects)
    .filter(({ kind, relation }) => kind === 'model' && relation);
  for (const { id, name, relation, materialization } of models.slice(0, MAX_TABLES)) {
    const [live, base, reverted] = [
      production.find(relation),
      withIt.find(relation),
      withoutIt.find(relation),
    ];
    // The failed run overwrote what it could build, so such a table has the commit either way.
    const isLastGood = build.results.get(id)?.status !== 'pass';
    if (!buildWithout.graph.get(id)) {
      if (!live) return lacked(`Production has no ${name}, which the commit adds.`);
      if (isLastGood) return had(`Production already has ${name}, which the commit added.`);
    }
    if (!live || !base || !reverted || buildWithout.results.get(id)?.status !== 'pass') continue;
    const [liveColumns, revertedColumns] = [columnsOf(live), columnsOf(reverted)];
    // The failed model built no table, so its columns are read from its query.
    const sql = id === fault.node.id ? fault.node.sql : undefined;
    const baseColumns = sql
      ? [...(tracePartly(sql, () => undefined, context.grammar)?.columns.keys() ?? [])]
      : columnsOf(base);
    const added = liveColumns.find((column) => written.has(column) && !revertedColumns.includes(column));
    if (added && isLastGood)
      return had(`Production's ${name} already has \`${added}\`, which it lacks without the commit.`);
    const lacking = baseColumns.find(
      (column) => !liveColumns.includes(column) && !revertedColumns.includes(column),
    );
    // An incremental table may never get a new column.
    if (lacking && materialization !== 'incremental' && /^\w+$/.test(lacking))
      return lacked(`Production's ${name} does not have \`${lacking}\`, which the commit adds.`);
    // A model that fails to build has no table with the commit to compare.
    if (
      live.isView ||
      !isFailedAssertion(fault) ||
      (await findQueryError(warehouse, `select * from ${withIt.sqlName(base)}`))
    )
      continue;

    const shared = live.columns.filter((column) =>
      [baseColumns, revertedColumns].every((each) => each.includes(column.name.toLowerCase())),
    );
    const compare = (from: string) =>
      countLacking(
        context,
        production.sqlName(live),
        from,
        shared.map((column) => column.name),
      );
    const [notWith, notWithout] = [
      await compare(withIt.sqlName(base)),
      await compare(withoutIt.sqlName(reverted)),
    ];
    if (notWith === undefined || notWithout === undefined) continue;
    // New data also changes a few old rows, so the difference must be in most of them.
    const half = ((await production.countRows(live)) ?? 0) / 2;
    if (notWith - notWithout > half)
      return lacked(`Production's ${name} has the values of a build without the commit.`);
    if (isLastGood && notWithout > notWith)
      return had(`Production's ${name} already has values that only the commit gives.`);
  }
  return undefined;
}
