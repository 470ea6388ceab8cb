import type { Node } from '../pipelines/graph.js';
import { buildPart, compiledGraph, regionAround, withSqlFrom } from '../pipelines/partial.js';
import { type Build, isRunnable, isSelected } from '../pipelines/pipeline.js';
import type { Revision } from '../repo/repository.js';
import type { Workspace } from '../workspace.js';
import { type Baseline, keepBaseline } from './baseline.js';
import { hasHiddenReader, isRepeatable, type Reached, reachedFrom } from './reached.js';

/**
 * The base commit's build, and builds of other revisions that repeat as little of it as they can. Where there is
 * any doubt of what a change reaches, both sides are built whole.
 */
export class Base {
  private kept?: Promise<Baseline>;

  /** The sandbox must hold `build` until first use. */
  constructor(
    private readonly workspace: Workspace,
    private build: Build,
  ) {}

  /** A new one after each time that a partial build had to grow. */
  baseline(): Promise<Baseline> {
    return (this.kept ??= keepBaseline(this.workspace, 'base', this.workspace.base, this.build));
  }

  /** Leaves the sandbox as building the revision on a fresh copy of production would. */
  async buildOf(revision: Revision): Promise<Build> {
    const { warehouse, pipeline } = this.workspace;
    const reached = await reachedFrom(this.workspace, await this.baseline(), revision);
    if (reached) await this.cover(reached);
    const build = reached && (await this.rebuild(revision, reached));
    if (build) return build;
    if (this.build.isPartial) await this.grow();
    await warehouse.reset();
    return pipeline.build(revision);
  }

  /** A partial base must hold all that the change reaches, and all that those read. */
  private async cover({ graph, nodes }: Reached): Promise<void> {
    const { graph: before, results, isPartial } = this.build;
    if (!isPartial) return;
    const missing = graph
      .upstream(nodes)
      .flatMap(({ id }) => before.get(id) ?? [])
      .filter((node) => isSelected(this.build, node) && !results.has(node.id));
    if (missing.length === 0) return;
    const wanted = new Set(regionAround(before, missing));
    await this.grow(
      before.nodes.filter(
        (node) => isSelected(this.build, node) && (wanted.has(node) || results.has(node.id)),
      ),
    );
  }

  private async grow(to?: Node[]): Promise<void> {
    const { warehouse, pipeline, base } = this.workspace;
    await warehouse.reset();
    const build = to ? await buildPart(pipeline, base, to) : await pipeline.build(base);
    if (!build) return this.grow();
    [this.build, this.kept] = [{ ...build, selected: this.build.selected }, undefined];
    await this.baseline();
  }

  /** What the change reaches and what the base could not finish. The rest keeps the base's tables and results. */
  private async rebuild(revision: Revision, { graph, nodes }: Reached): Promise<Build | undefined> {
    const { warehouse, pipeline } = this.workspace;
    const base = await this.baseline();
    const { results, isPartial } = base.build;
    const unfinished = graph.nodes.filter(({ id }) => /fail|skipped/.test(results.get(id)?.status ?? ''));
    const stale = new Set([...nodes, ...unfinished].map(({ id }) => id));
    const selected = graph.nodes.filter(
      (node) => isRunnable(node) && (results.has(node.id) || !base.build.graph.get(node.id)),
    );
    const again = selected.filter(({ id }) => stale.has(id));
    const isOverBase = again.every((node) => isRepeatable(base, node));
    if (!isOverBase && !isPartial) return undefined;

    await warehouse.reset(isOverBase ? 'base' : 'production');
    const only = isOverBase ? again : selected;
    const part: Build | undefined =
      only.length > 0 ? await buildPart(pipeline, revision, only) : { graph, results: new Map() };
    if (!part) return undefined;
    const kept = selected.flatMap(({ id }) => {
      const result = results.get(id);
      return result && !part.results.has(id) ? [[id, result] as const] : [];
    });
    const build = {
      ...part,
      graph: withSqlFrom(part.graph, base.lineage.graph, ({ id, sql }) => !sql && !stale.has(id)),
      results: new Map([...kept, ...part.results]),
      isPartial,
    };
    // A name can select more than its node, such as a folder.
    const isSound =
      !isOverBase ||
      graph.nodes.every(
        (node) => !isRunnable(node) || !part.results.has(node.id) || isRepeatable(base, node),
      );
    return isSound && !hasHiddenReader(await compiledGraph(pipeline, revision, build), again)
      ? build
      : undefined;
  }
}
