import { Lineage } from '../lineage/lineage.js';
import type { Node } from '../pipelines/graph.js';
import { buildPart, compiledGraph, regionAround, withSqlFrom } from '../pipelines/partial.js';
import { type Build, type Fault, isRunnable, isSelected, listFaults } from '../pipelines/pipeline.js';
import type { Revision } from '../repo/repository.js';
import { keepSandbox, preserveSandbox, resetSandbox, watchSandbox } from '../sandbox/table-set.js';
import type { Workspace } from '../workspace.js';
import { findSuspectCommits, revertCommit } from './breaking-commit.js';
import type { Baseline } from './context.js';
import {
  type BuildScope,
  findBuildScope,
  findRegion,
  hasHiddenReader,
  isRepeatable,
} from './partial-builds.js';

/**
 * Builds revisions in the sandbox, reusing as much of the base commit's build as it can, and saves the baselines.
 * When it is unclear what a change affects, both sides are built in full.
 */
export class Builder {
  private base?: Promise<Baseline>;
  /** Keyed by the base that it was built from. */
  private readonly reverted = new Map<Baseline, Baseline | undefined>();
  private readonly assertBaseInSandbox: () => void;

  /** `baseBuild` has just run. A fault that `isUnrelated` need not be fixed. */
  constructor(
    protected readonly workspace: Workspace,
    private baseBuild: Build,
    protected readonly isUnrelated: (fault: Fault) => boolean,
  ) {
    this.assertBaseInSandbox = watchSandbox(workspace.warehouse);
  }

  /** The base commit's build, saved on first use. Extending a partial build replaces it. */
  async baseline(): Promise<Baseline> {
    if (!this.base) this.assertBaseInSandbox();
    return (this.base ??= saveBaseline(this.workspace, 'base', this.workspace.base, this.baseBuild));
  }

  /** Puts a revision's build back in the sandbox. Only the base's is saved, so any other is built again. */
  async restore(revision: Revision): Promise<void> {
    if (revision === this.workspace.base) await resetSandbox(this.workspace.warehouse, await this.baseline());
    else await this.build(revision);
  }

  /** Runs `work` on the base's build, and discards what it writes. */
  async tryOnBase<T>(work: () => Promise<T>): Promise<T> {
    await this.baseline();
    const result = await work();
    await this.restore(this.workspace.base);
    return result;
  }

  /** The base without the recent commit that caused a fault, if there is one. */
  async withoutBreakingCommit(fault: Fault): Promise<Baseline | undefined> {
    const base = await this.baseline();
    if (this.reverted.has(base)) return this.reverted.get(base);
    const found = await preserveSandbox(this.workspace.warehouse, () => this.revertSuspects(fault));
    this.reverted.set(await this.baseline(), found);
    return found;
  }

  /** Gives the same tables as building the revision on a fresh copy of production. */
  protected async build(revision: Revision): Promise<Build> {
    const { warehouse, pipeline } = this.workspace;
    const scope = await findBuildScope(this.workspace, await this.baseline(), revision);
    if (scope) await this.coverScope(scope);
    const build = scope && (await this.buildScope(revision, scope));
    if (build) return build;
    if (this.baseBuild.isPartial) await this.extendBase();
    await resetSandbox(warehouse);
    return pipeline.build(revision);
  }

  private async revertSuspects(fault: Fault): Promise<Baseline | undefined> {
    const { workspace } = this;
    for (const suspect of await findSuspectCommits(workspace, this.baseBuild, fault)) {
      const { revision, overwritten } = await revertCommit(workspace, workspace.base, suspect);
      const build = await this.build(revision);
      const mayRemain = listFaults(this.baseBuild)
        .filter((other) => other.node?.id !== fault.node?.id && (other.limit || this.isUnrelated(other)))
        .map(({ node }) => node?.id);
      const isFixed = listFaults(build).every(({ node }) => node && mayRemain.includes(node.id));
      const breaking = { ...suspect, buildWithout: build };
      if (isFixed)
        return { ...(await saveBaseline(workspace, 'reverted', revision, build)), breaking, overwritten };
    }
    return undefined;
  }

  /** A partial base must include every affected node, and their inputs. */
  private async coverScope(scope: BuildScope): Promise<void> {
    const { workspace } = this;
    const { graph, edited, nodes } = scope;
    const { graph: before, results, isPartial } = this.baseBuild;
    if (!isPartial) return workspace.isMetered ? this.narrowBase(scope) : undefined;
    const missing = (workspace.isMetered ? await findRegion(workspace, graph, edited) : graph.upstream(nodes))
      .flatMap(({ id }) => before.get(id) ?? [])
      .filter((node) => isSelected(this.baseBuild, node) && !results.has(node.id));
    if (missing.length === 0) return;
    const wanted = new Set(workspace.isMetered ? missing : regionAround(before, missing));
    const selected = before.nodes.filter((node) => isSelected(this.baseBuild, node));
    await this.extendBase(selected.filter((node) => wanted.has(node) || results.has(node.id)));
  }

  /** A change that cannot be built on top of the base repeats all that the base built, so that is made small first. */
  private async narrowBase({ graph, edited, nodes }: BuildScope): Promise<void> {
    const base = await this.baseline();
    const failed = listFaults(base.build).flatMap(({ node }) => graph.get(node?.id ?? '') ?? []);
    if ([...nodes, ...failed].every((node) => isRepeatable(base, node))) return;
    const wanted = new Set(
      (await findRegion(this.workspace, graph, [...edited, ...failed])).map(({ id }) => id),
    );
    const only = base.build.graph.nodes.filter(({ id }) => wanted.has(id) && base.build.results.has(id));
    if (only.length > 0 && only.length * 2 < base.build.results.size) await this.extendBase(only);
  }

  private async extendBase(to?: Node[]): Promise<void> {
    const { warehouse, pipeline, base } = this.workspace;
    await resetSandbox(warehouse);
    const build = to ? await buildPart(pipeline, base, to) : await pipeline.build(base);
    if (!build) return this.extendBase();
    this.baseBuild = { ...build, selected: this.baseBuild.selected };
    this.base = saveBaseline(this.workspace, 'base', base, this.baseBuild);
    await this.base;
  }

  /** Builds the affected nodes and those that the base could not finish. The rest keep the base's tables and results. */
  private async buildScope(
    revision: Revision,
    { graph, definitions, nodes }: BuildScope,
  ): Promise<Build | undefined> {
    const { warehouse, pipeline } = this.workspace;
    const base = await this.baseline();
    const { results, isPartial } = base.build;
    const unfinished = graph.nodes.filter(({ id }) => /fail|skipped/.test(results.get(id)?.status ?? ''));
    const stale = new Set([...nodes, ...unfinished].map(({ id }) => id));
    const selected = graph.nodes.filter(
      (node) => isRunnable(node) && (results.has(node.id) || !base.build.graph.get(node.id)),
    );
    const toRebuild = selected.filter(({ id }) => stale.has(id));
    const isOverBase = toRebuild.every((node) => isRepeatable(base, node));
    if (!isOverBase && !isPartial) return undefined;

    await resetSandbox(warehouse, isOverBase ? base : undefined);
    const only = isOverBase ? toRebuild : selected;
    const part: Build | undefined =
      only.length > 0
        ? await buildPart(pipeline, revision, only)
        : { graph, definitions, results: new Map() };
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
    const ran = graph.nodes.filter((node) => isRunnable(node) && part.results.has(node.id));
    if (isOverBase && !ran.every((node) => isRepeatable(base, node))) return undefined;
    return hasHiddenReader(await compiledGraph(pipeline, revision, build), toRebuild, base.lineage.grammar)
      ? undefined
      : build;
  }
}

/** Saves the build that has just run, after building the models that its failed tests skipped. */
export async function saveBaseline(
  workspace: Workspace,
  side: Baseline['side'],
  revision: Revision,
  build: Build,
): Promise<Baseline> {
  const { pipeline, warehouse } = workspace;
  const { graph } = build;
  const modelsWith = (status: string, { results }: Build) =>
    graph.nodes.filter(({ id, kind }) => kind === 'model' && results.get(id)?.status === status);
  const broken = graph.downstream(modelsWith('fail', build));
  const skipped = modelsWith('skipped', build).filter((node) => node.relation && !broken.includes(node));
  const rest = skipped.length > 0 ? [await pipeline.build(revision, { only: skipped })] : [];
  const built = new Set([build, ...rest].flatMap((each) => modelsWith('pass', each)).map(({ id }) => id));
  // The copy bypasses the compile cache, since building the skipped models may have changed their columns.
  const compiled = await compiledGraph(pipeline, revision, rest.length > 0 ? { ...build } : build);
  const saved = await keepSandbox(warehouse, side);
  return {
    ...saved,
    revision,
    build,
    built,
    lineage: new Lineage(compiled, saved.tables, warehouse.dialect.grammar),
  };
}
