import { type Finding, type Proof, type RollbackStep, type TableChange, worstOf } from '../../lib/proof.js';
import { refusalsOf } from '../guard/index.js';
import type { Node } from '../pipelines/graph.js';
import { type Build, type Fault, faultsOf, nameOfFault } from '../pipelines/pipeline.js';
import { codeTokens } from '../sql/tokens.js';
import { gistOf } from '../warehouse/errors.js';
import { findTable } from '../warehouse/warehouse.js';
import type { Revision } from '../workspace/repository.js';
import type { Workspace } from '../workspace/workspace.js';
import { compareTable } from './compare.js';
import { tableFindings, testFindings } from './rules.js';

export interface Trial {
  proof: Proof;
  /** Absent when the patch was refused before it ran. */
  build?: Build;
}

const BASELINE = "production's tables as the failed run left them, matched by key";

/**
 * Builds a candidate from a clean checkout on a fresh copy of production. `before` is the base's failed build.
 * A fault in it that `isSeparate` may remain, if the patch does not reach it.
 */
export async function prove(
  workspace: Workspace,
  before: Build,
  revision: Revision,
  isSeparate: (fault: Fault) => boolean,
): Promise<Trial> {
  const { repository, base, warehouse, pipeline, job } = workspace;
  const refusals = await refusalsOf(repository.git, base, revision, job.spec.pipeline.path);
  if (refusals.length > 0) return { proof: blocked('refused-patch', refusals) };

  await warehouse.reset();
  const build = await pipeline.build(revision);
  const { graph, results } = build;
  const separate = faultsOf(before)
    .filter(isSeparate)
    .map(({ node }) => node?.id);
  const isTouched = ({ id, fingerprint }: Node) =>
    before.graph.get(id)?.fingerprint !== fingerprint ||
    (before.results.get(id)?.status === 'fail' && !separate.includes(id));
  const affected = graph.downstream(graph.nodes.filter(isTouched)).filter(({ kind }) => kind !== 'source');
  // The failed run's selection may leave out some of what the patch reaches.
  const unbuilt = affected.filter((node) => (node.kind === 'test' || node.relation) && !results.has(node.id));
  if (unbuilt.length > 0 && !build.fatal) {
    const rest = await pipeline.build(revision, { only: unbuilt });
    for (const [id, result] of rest.results) results.set(id, result);
    build.fatal = rest.fatal;
  }
  const describe = (fault: Fault) => `${nameOfFault(fault)} fails: ${gistOf(fault.error)}`;
  const remains = ({ node }: Fault) =>
    node !== undefined && separate.includes(node.id) && !affected.includes(node);
  const faults = faultsOf(build).filter((fault) => !remains(fault));
  if (faults.length > 0) return { build, proof: blocked('build-fails', faults.map(describe)) };

  const [production, sandbox] = [await warehouse.tables('production'), await warehouse.tables('sandbox')];
  const tables: TableChange[] = [];
  for (const node of affected) {
    const { relation } = node;
    if (!relation || results.get(node.id)?.status === 'skipped') continue;
    tables.push(
      await compareTable(
        warehouse,
        node,
        relation,
        findTable(production, relation),
        findTable(sandbox, relation),
      ),
    );
  }
  const stored = tables.filter(({ materialization }) => materialization !== 'view');
  const unchecked = [
    ...stored
      .filter(({ shared }) => !shared)
      .map(({ name }) => `The values in ${name}: production has no rows to match them with.`),
    ...(stored.length === 0 ? ['Any value: the patch reaches no table that production stores.'] : []),
    ...((await onlySwapsNames(workspace, revision))
      ? []
      : ['What the changed logic does to rows that production has never held.']),
  ];
  const findings: Finding[] = [
    ...faultsOf(build).map((fault) => ({
      rule: 'still-fails',
      verdict: 'needs_human' as const,
      message: `For a cause of its own, ${describe(fault)}`,
    })),
    ...testFindings(before.graph, graph),
    ...tables.flatMap(tableFindings),
    ...unchecked.map((what) => ({
      rule: 'unchecked',
      verdict: 'needs_human' as const,
      message: `Not checked: ${what}`,
    })),
  ];
  const steps = graph.nodes.flatMap(({ id, name, kind }) => {
    const [was, now] = [before.results.get(id)?.status ?? null, results.get(id)?.status ?? null];
    return (kind === 'model' || kind === 'test') && (was || now)
      ? [{ name, kind, before: was, after: now }]
      : [];
  });
  const verdict = worstOf(findings.map((finding) => finding.verdict));
  return {
    build,
    proof: { verdict, findings, unchecked, baseline: BASELINE, steps, tables, rollback: rollbackOf(stored) },
  };
}

function blocked(rule: string, messages: string[]): Proof {
  const findings = messages.map((message) => ({ rule, verdict: 'block' as const, message }));
  return {
    verdict: 'block',
    findings,
    unchecked: [],
    baseline: BASELINE,
    steps: [],
    tables: [],
    rollback: [],
  };
}

/** Such a patch treats new rows exactly as the old code would have. */
async function onlySwapsNames({ repository, base }: Workspace, revision: Revision): Promise<boolean> {
  const shapeOf = async (version: Revision, file: string) =>
    codeTokens((await repository.read(version, file)) ?? '')
      .map(({ kind, text }) =>
        kind === 'jinja'
          ? text.replace(/'\w+'/g, 'name')
          : kind === 'word' || kind === 'quoted'
            ? 'name'
            : text,
      )
      .join(' ')
      .replace(/name( name)+/g, 'name');
  for (const file of await repository.changedFiles(base, revision)) {
    if ((await shapeOf(base, file)) !== (await shapeOf(revision, file))) return false;
  }
  return true;
}

function rollbackOf(stored: TableChange[]): RollbackStep[] {
  if (stored.length === 0) return [{ text: 'The patch reaches only views, so there is no data to restore.' }];
  const names = stored.map(({ name }) => name).join(', ');
  return [
    {
      text: `The next run rewrites ${names}. Copy the warehouse's file before it, to be able to restore them.`,
    },
  ];
}
