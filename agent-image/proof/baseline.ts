import { type Commit, suspectsOf, undone } from '../history/guilty-commit.js';
import type { Graph, Node } from '../pipelines/graph.js';
import { type Build, type Fault, faultsOf } from '../pipelines/pipeline.js';
import type { Table } from '../warehouse/warehouse.js';
import type { Revision } from '../workspace/repository.js';
import type { Workspace } from '../workspace/workspace.js';
import { Lineage } from './lineage.js';

/** A build on today's inputs, kept beside the sandbox. What it could not build is still as production has it. */
export interface Baseline {
  side: 'base' | 'reverted';
  revision: Revision;
  /** As a scheduler would have run it: a failed test stops what is downstream. */
  build: Build;
  lineage: Lineage;
  tables: Table[];
  /** The ids of the models that it did build. */
  fresh: Set<string>;
  /** For `reverted`: the commit that was undone. */
  guilty?: Commit;
}

/** The sandbox must hold `build`. */
export async function keepBaseline(
  workspace: Workspace,
  side: Baseline['side'],
  revision: Revision,
  build: Build,
): Promise<Baseline> {
  const { pipeline, warehouse } = workspace;
  const { graph } = build;
  const modelsThat = (status: string, { results }: Build) =>
    graph.nodes.filter(({ id, kind }) => kind === 'model' && results.get(id)?.status === status);
  const broken = graph.downstream(modelsThat('fail', build));
  const heldBack = modelsThat('skipped', build).filter((node) => node.relation && !broken.includes(node));
  const rest = heldBack.length > 0 ? [await pipeline.build(revision, { only: heldBack })] : [];
  const fresh = new Set([build, ...rest].flatMap((each) => modelsThat('pass', each)).map(({ id }) => id));
  const compiled = await compiledGraph(workspace, revision, build);
  await warehouse.keep(side);
  const tables = await warehouse.tables(side);
  return { side, revision, build, tables, fresh, lineage: new Lineage(compiled, tables) };
}

/** A build has no SQL for what it skipped, and only the increment's for an incremental model. */
export async function compiledGraph(
  { pipeline }: Workspace,
  revision: Revision,
  { graph }: Build,
): Promise<Graph> {
  const lacksSql = ({ materialization, sql }: Node) =>
    materialization === 'incremental' || (/^((dynamic_)?table|view)$/.test(materialization ?? '') && !sql);
  if (!graph.nodes.some(lacksSql)) return graph;
  const compiled = await pipeline.compile(revision);
  return compiled.fatal ? graph : compiled.graph;
}

/** The base without the recent commit that broke it, if there is one. It leaves that build in the sandbox. */
export async function revertedBaseline(
  workspace: Workspace,
  before: Build,
  fault: Fault,
  isSeparate: (fault: Fault) => boolean,
): Promise<Baseline | undefined> {
  const mayRemain = faultsOf(before)
    .filter(isSeparate)
    .map(({ node }) => node?.id);
  for (const guilty of await suspectsOf(workspace, before, fault)) {
    const revision = await undone(workspace, workspace.base, guilty);
    await workspace.warehouse.reset();
    const build = await workspace.pipeline.build(revision);
    const isMended = faultsOf(build).every(({ node }) => node && mayRemain.includes(node.id));
    if (isMended) return { ...(await keepBaseline(workspace, 'reverted', revision, build)), guilty };
  }
  return undefined;
}
