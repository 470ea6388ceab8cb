import type { Commit } from './breaking-commit.js';
import { compiledGraph } from '../pipelines/partial.js';
import type { Build } from '../pipelines/pipeline.js';
import type { Table } from '../sandbox/warehouse.js';
import type { Revision } from '../repo/repository.js';
import type { Workspace } from '../workspace.js';
import { Lineage } from '../lineage/lineage.js';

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
  breaking?: Commit;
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
  // A copy is compiled anew, since what was held back may have changed its columns.
  const compiled = await compiledGraph(pipeline, revision, rest.length > 0 ? { ...build } : build);
  await warehouse.keep(side);
  const tables = await warehouse.tables(side);
  return { side, revision, build, tables, fresh, lineage: new Lineage(compiled, tables) };
}
