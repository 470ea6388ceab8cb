import { posix } from 'node:path';
import type { Compat, Consumer } from '../../../lib/contracts/proof.js';
import { findProjectTable } from '../../lineage/reads.js';
import type { Node } from '../../pipelines/graph.js';
import { listFaults } from '../../pipelines/pipeline.js';
import { readProject } from '../../repo/dbt-project.js';
import { findQueryError, findTable } from '../../sandbox/warehouse.js';
import { tablesRead } from '../../sql/names.js';
import { describeFault } from '../../workspace.js';
import { queryLabel } from '../consumers/impact.js';
import { areSame, type Replayer, replayOnViews } from '../consumers/replay.js';
import type { Renames } from '../drift/drift.js';
import type { MeasuredChange } from '../evidence.js';
import { planViews, viewName, type ViewPlan, writeViewFiles } from './views.js';

/** Builds views that restore the old results of the consumers that a change breaks. */
export async function buildCompatViews(
  measured: MeasuredChange,
  renames: Renames,
  replayer: Replayer,
  consumers: Consumer[],
): Promise<Compat | undefined> {
  const { workspace, before, after, revision } = measured;
  const impacted = replayer.replayed.filter(({ replay }) => /^(broken|changed)$/.test(replay.outcome));
  const unmapped = consumers
    .filter(
      ({ name, kind, impact }) =>
        impact === 'broken' && kind !== 'model' && !impacted.some(({ replay }) => replay.consumer === name),
    )
    .map(({ name }) => `${name} has no recorded query, so no view can be proven for it.`);
  const plans = planViews(measured, renames);
  const findTables = (sql: string) =>
    tablesRead(sql).flatMap(({ parts }) => findProjectTable(replayer.catalog, parts)?.node ?? []);
  const needed = new Set(
    impacted.flatMap(({ query }) => findTables(query.sql)).filter((node) => plans.has(node)),
  );
  for (const node of needed) {
    const plan = plans.get(node);
    if (typeof plan === 'string') unmapped.push(plan);
    if (typeof plan !== 'object' || plan.intent.kind === 'rename') continue;
    for (const { id } of before.graph.getInputs(plan.old)) {
      const input = after.graph.get(id);
      if (input && plans.has(input)) needed.add(input);
    }
  }
  const chosen = [...plans].flatMap(([node, plan]) =>
    needed.has(node) && typeof plan === 'object' ? [plan] : [],
  );
  const files = await writeFiles(measured, chosen, unmapped);
  const built = files.size > 0 ? await buildViews(measured, files, unmapped) : undefined;

  const findView = (node: Node) => {
    const plan = chosen.find((each) => each.node.id === node.id);
    return plan && built?.graph.find(viewName(plan))?.relation;
  };
  const replay: Compat['replay'] = [];
  for (const { query, replay: was } of impacted) {
    const { consumer, base, candidate } = was;
    const result = built && (await replayOnViews(replayer, query, findView));
    const is_restored = Boolean(base?.status === 'ran' && result && areSame(base, result));
    if (result && base)
      replay.push({ consumer, query: query.name, base, candidate, compat: result, is_restored });
    if (!is_restored)
      unmapped.push(`No view restores the old result of the ${queryLabel(query.name)} of ${consumer}.`);
  }
  if (!built || !replay.some(({ is_restored }) => is_restored))
    return unmapped.length > 0 ? { views: [], replay, unmapped } : undefined;
  const views = chosen.map((plan) => ({ name: viewName(plan), intent: plan.intent }));
  return { views, replay, unmapped, patch: await workspace.repository.diff(revision, built.revision) };
}

async function writeFiles(
  measured: MeasuredChange,
  chosen: ViewPlan[],
  unmapped: string[],
): Promise<Map<string, string>> {
  const { warehouse, repository, job } = measured.workspace;
  const { path } = job.spec.pipeline;
  const tables = await warehouse.tables('base');
  const findColumns = (plan: ViewPlan) => findTable(tables, plan.old.relation)?.columns ?? [];
  const plain = new Set<string>();
  const names = chosen.flatMap((plan) => [
    ...[plan.node.name, viewName(plan)].map(warehouse.dialect.folded),
    plan.node.relation?.schema ?? '',
    ...findColumns(plan).map(({ name }) => name),
    ...plan.change.added_columns,
  ]);
  for (const name of new Set(names)) {
    const bare = name.toLowerCase();
    const mayBeBare = /^[a-z_]\w*$/.test(bare) && warehouse.dialect.folded(bare) === name;
    // A reserved word needs its quotes.
    const probe = `select ${bare} from (select 1 as ${warehouse.dialect.quote(name)})`;
    if (mayBeBare && !(await findQueryError(warehouse, probe))) plain.add(name);
  }
  const testFolder = posix.join(path, (await readProject(posix.join(repository.tree, path))).tests);
  const context = { measured, chosen, testFolder, plain };
  const files = new Map(chosen.flatMap((plan) => writeViewFiles(plan, findColumns(plan), context)));
  const existing = await repository.files(measured.revision);
  const taken = [...files.keys()].filter((file) => existing.has(file));
  if (taken.length === 0) return files;
  unmapped.push(`The change already has ${taken.join(', ')}, so no view was written.`);
  return new Map();
}

async function buildViews(measured: MeasuredChange, files: Map<string, string>, unmapped: string[]) {
  const { workspace } = measured;
  const { repository, pipeline } = workspace;
  await workspace.say('Building compatibility views, and replaying their readers');
  const revision = await repository.edit(measured.revision, files);
  const compiled = await pipeline.compile(revision);
  const only = compiled.graph.nodes.filter(({ file }) => file && files.has(file));
  const built = compiled.fatal ? compiled : await pipeline.build(revision, { only });
  const faults = listFaults(built);
  unmapped.push(...faults.map((fault) => `The generated ${describeFault(workspace, fault)}`));
  return faults.length > 0 ? undefined : { revision, graph: built.graph };
}
