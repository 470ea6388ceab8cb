import type { EarlierRun } from '../../lib/contracts/follow-up.js';
import type { Proof, RollbackStep } from '../../lib/contracts/proof.js';
import { count } from '../../lib/util/text.js';
import type { Node } from '../pipelines/graph.js';
import type { Build } from '../pipelines/pipeline.js';
import type { Commit } from '../proof/breaking-commit.js';
import { diff, isSame } from '../proof/diff/diff.js';
import { pathspec } from '../repo/repository.js';
import { loadTables, type TableSet } from '../sandbox/table-set.js';
import { unlessSqlError } from '../sandbox/warehouse.js';
import type { Workspace } from '../workspace.js';

const MAX_COMPARED = 50;

/** What a merged pull request changed on the base branch: the range `parent..id`. */
export type MergedChange = Pick<Commit, 'id' | 'parent' | 'files'>;

/** The steps that remain after a revert. `build` has just run, and includes the fix. */
export async function planRecovery(
  workspace: Workspace,
  build: Build,
  earlier: EarlierRun,
  change: MergedChange,
): Promise<RollbackStep[]> {
  const { graph } = build;
  const { tables = [], rollback = [], consumers = [] } = earlier.proof ?? {};
  const reached = graph.downstream([
    ...graph.nodes.filter(({ file, kind }) => kind === 'model' && file && change.files.includes(file)),
    ...tables.flatMap(({ name }) => graph.find(name) ?? []),
  ]);
  const models = reached.filter(({ kind, relation }) => kind === 'model' && relation);
  const readers = new Map([
    ...consumers
      .filter(({ kind }) => kind !== 'model')
      .map(({ name, owners }) => [name, owners.join(', ')] as const),
    ...reached
      .filter(({ kind, owner }) => kind === 'exposure' || (kind === 'model' && owner))
      .map(({ name, owner = '' }) => [name, owner] as const),
  ]);
  const toNotify = [...readers].map(([name, owner]) => `${name} (${owner || 'no owner'})`);
  const { owner } = workspace.job.spec.pipeline;
  const production = await loadTables(workspace.warehouse, 'production');
  return [
    { text: await describeDeployment(workspace, production, build, models) },
    ...(await describeLaterWrites(workspace, production, earlier, models, change)).map((text) => ({ text })),
    ...rollback.filter(({ purpose }) => purpose === 'restore'),
    ...planRecompute(
      { tables, rollback },
      models.map(({ name }) => name),
    ),
    {
      text: `Notify ${[owner ?? "the pipeline's owner", ...toNotify].join(', and the users of ')}. A restore cannot undo exports.`,
    },
  ];
}

/** The fix's own steps, which have the command, and then the models that its proof did not cover. */
export function planRecompute(
  { tables, rollback }: Pick<Proof, 'tables' | 'rollback'>,
  models: string[],
): RollbackStep[] {
  const planned = rollback.filter(({ purpose }) => purpose === 'recompute');
  if (planned.length === 0)
    return [{ text: `Recompute, in this order: ${models.join(', ') || 'the whole pipeline'}.` }];
  const others = models.filter((model) => !tables.some(({ name }) => name === model));
  const text = `Then run what the fix's proof did not cover, in this order: ${others.join(', ')}.`;
  return others.length > 0 ? [...planned, { text }] : planned;
}

async function describeDeployment(
  { warehouse, job }: Workspace,
  production: TableSet,
  { results }: Build,
  models: Node[],
): Promise<string> {
  const sandbox = await loadTables(warehouse, 'sandbox');
  const [same, other]: [string[], string[]] = [[], []];
  for (const node of models.slice(0, MAX_COMPARED)) {
    const [live, built] = [production.find(node.relation), sandbox.find(node.relation)];
    if (!live || !built || results.get(node.id)?.status !== 'pass') continue;
    const found = await unlessSqlError(
      diff(warehouse, production.dataset(live), sandbox.dataset(built), node.keys),
    );
    (found && isSame(found) ? same : other).push(node.name);
  }
  const runs = job.spec.merge?.production_runs;
  return [
    'Deployment status of the fix:',
    runs === undefined
      ? 'no production run is on record.'
      : `production has reported ${count(runs, 'run')} since the merge.`,
    same.length > 0 && `Production matches the fixed code's output in ${same.join(', ')}.`,
    other.length > 0 &&
      `It differs in ${other.join(', ')}: the fix has not run there, or the inputs have changed since.`,
  ]
    .filter(Boolean)
    .join(' ');
}

/** A restore goes back to before the fix, so it also loses every later write. */
async function describeLaterWrites(
  { repository, base, job }: Workspace,
  production: TableSet,
  earlier: EarlierRun,
  models: Node[],
  { id }: MergedChange,
): Promise<string[]> {
  const grown: string[] = [];
  for (const { name, rows_after, materialization } of earlier.proof?.tables.slice(0, MAX_COMPARED) ?? []) {
    if (materialization === 'view') continue;
    const rows = await production.countRows(models.find((node) => node.name === name)?.relation);
    if (rows !== null && rows_after !== null && rows > rows_after)
      grown.push(`${count(rows - rows_after, 'row')} in ${name}`);
  }
  const runs = job.spec.merge?.production_runs ?? 0;
  const losses = [...(runs > 1 ? [`all that ${count(runs - 1, 'later run')} wrote`] : []), ...grown];
  const files = models.flatMap(({ file }) => (file ? pathspec(file) : []));
  const commits =
    files.length > 0
      ? await repository.git('log', '-10', '--format=%h ("%s", by %an)', `${id}..${base}`, '--', ...files)
      : '';
  return [
    `A restore undoes every write since the fix was deployed${losses.length > 0 ? `, including ${losses.join(', ')}` : ''}. Recomputing brings back only what the inputs still have.`,
    ...(commits
      ? [`These later commits stay, and may rely on the fix: ${commits.trim().split('\n').join(', ')}.`]
      : []),
  ];
}
