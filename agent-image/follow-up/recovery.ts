import type { Earlier } from '../../lib/contracts/follow-up.js';
import type { RollbackStep } from '../../lib/contracts/proof.js';
import { count } from '../../lib/util/text.js';
import type { Node } from '../pipelines/graph.js';
import type { Build } from '../pipelines/pipeline.js';
import { rowsIn, stored } from '../proof/comparison.js';
import { diff, isSame } from '../proof/diff/diff.js';
import { findTable, unlessSqlError } from '../sandbox/warehouse.js';
import { pathspec } from '../repo/repository.js';
import type { Workspace } from '../workspace.js';
import type { MergedChange } from './merged-change.js';

const MAX_COMPARED = 50;

/** What a revert leaves to do. The sandbox must hold `build`, which has the fix. */
export async function recoveryOf(
  workspace: Workspace,
  build: Build,
  earlier: Earlier,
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
  const told = [...readers].map(([name, owner]) => `${name} (${owner || 'no owner'})`);
  const { owner } = workspace.job.spec.pipeline;
  return [
    { text: await travelOf(workspace, build, models) },
    ...(await laterWrites(workspace, earlier, models, change)).map((text) => ({ text })),
    ...rollback.filter(({ purpose }) => purpose === 'restore'),
    {
      text: `Recompute, in this order: ${models.map(({ name }) => name).join(', ') || 'the whole pipeline'}.`,
    },
    ...rollback.filter(({ purpose }) => purpose === 'recompute'),
    {
      text: `Tell ${[owner ?? "the pipeline's owner", ...told].join(', and those who rely on ')}. No restore recalls what was exported.`,
    },
  ];
}

async function travelOf({ warehouse, job }: Workspace, { results }: Build, models: Node[]): Promise<string> {
  const [production, sandbox] = [await warehouse.tables('production'), await warehouse.tables('sandbox')];
  const [same, other]: [string[], string[]] = [[], []];
  for (const node of models.slice(0, MAX_COMPARED)) {
    const [live, built] = [findTable(production, node.relation), findTable(sandbox, node.relation)];
    if (!live || !built || results.get(node.id)?.status !== 'pass') continue;
    const found = await unlessSqlError(
      diff(warehouse, stored(warehouse, 'production', live), stored(warehouse, 'sandbox', built), node.keys),
    );
    (found && isSame(found) ? same : other).push(node.name);
  }
  const runs = job.spec.merge?.production_runs;
  return [
    'How far the fix has travelled:',
    runs === undefined
      ? 'no production run is on record.'
      : `production has reported ${count(runs, 'run')} since the merge.`,
    same.length > 0 && `Production holds exactly what the fixed code builds in ${same.join(', ')}.`,
    other.length > 0 &&
      `It holds something else in ${other.join(', ')}: the fix has not run there, or the inputs have moved since.`,
  ]
    .filter(Boolean)
    .join(' ');
}

/** A restore goes back to before the fix, so it takes everything since with it. */
async function laterWrites(
  { warehouse, repository, base, job }: Workspace,
  earlier: Earlier,
  models: Node[],
  { id }: MergedChange,
): Promise<string[]> {
  const grown: string[] = [];
  for (const { name, rows_after, materialization } of earlier.proof?.tables.slice(0, MAX_COMPARED) ?? []) {
    const rows =
      materialization === 'view'
        ? null
        : await rowsIn(warehouse, 'production', models.find((node) => node.name === name)?.relation);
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
    `A restore undoes every write since the fix was deployed${losses.length > 0 ? `, including ${losses.join(', ')}` : ''}. Recomputing brings back only what the inputs still hold.`,
    ...(commits
      ? [`These later commits stay, and may rely on the fix: ${commits.trim().split('\n').join(', ')}.`]
      : []),
  ];
}
