import type { SmellFinding } from './smells/findings.js';
import { splice } from '../sql/tokens.js';
import type { Conclusion } from '../agent/task.js';
import type { Trim } from './trim.js';

/** Proves the automatic rewrites of one model's findings as one patch. Returns a string if the patch is rejected. */
export async function proveRewrites(
  task: Trim,
  text: string,
  findings: SmellFinding[],
): Promise<Conclusion | string> {
  const { workspace, model } = task;
  const rewrites = findings.flatMap(({ rewrite }) => rewrite ?? []);
  const guards = rewrites.flatMap(({ guard }) => guard ?? []);
  const existing = await workspace.repository.files(workspace.base);
  const taken = guards.find(({ file }) => existing.has(file));
  if (taken) return `The new test would overwrite ${taken.file}.`;
  const edits = new Map([
    [
      findings[0]?.file ?? '',
      splice(
        text,
        rewrites.flatMap(({ splices }) => splices),
      ),
    ],
    ...guards.map(({ file, sql }) => [file, sql] as const),
  ]);
  const revision = await workspace.repository.edit(workspace.base, edits);
  task.needsGuard = guards.length > 0;
  const result = await task.prove(revision);
  if (result.proof.verdict === 'block') return result.proof.findings[0]?.message ?? '';

  const rules = [...new Set(findings.map(({ rule }) => rule))].join(', ');
  return task.propose(revision, result, {
    title: `Remove unnecessary work from ${model.name}: ${rules}`,
    root_cause: findings.map(({ line, reason }) => `${model.name}, line ${line}: ${reason}`).join('\n\n'),
    evidence: [
      ...findings.map(({ line, remedy }) => `Line ${line}: ${remedy}`),
      ...guards.map(
        ({ file }) =>
          `The rewrite relies on a property of the current data. The new test ${file} fails if that changes.`,
      ),
    ],
    found_by: `rule ${rules}`,
  });
}
