import type { Finding } from './smells/findings.js';
import { splice } from '../sql/tokens.js';
import type { Conclusion } from '../agent/task.js';
import type { Trim } from './trim.js';

/** Proves these findings' own rewrites, all in one model's file, as one patch. A string says what was wrong with it. */
export async function proveRewrites(
  trim: Trim,
  text: string,
  findings: Finding[],
): Promise<Conclusion | string> {
  const { workspace, model } = trim;
  const rewrites = findings.flatMap(({ rewrite }) => rewrite ?? []);
  const guards = rewrites.flatMap(({ guard }) => guard ?? []);
  const existing = await workspace.repository.files(workspace.base);
  const taken = guards.find(({ file }) => existing.has(file));
  if (taken) return `Its test would replace ${taken.file}.`;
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
  trim.needsGuard = guards.length > 0;
  const trial = await trim.prove(revision);
  if (trial.proof.verdict === 'block') return trial.proof.findings[0]?.message ?? '';

  const rules = [...new Set(findings.map(({ rule }) => rule))].join(', ');
  return trim.propose(revision, trial, {
    title: `Trim needless work from ${model.name}: ${rules}`,
    root_cause: findings.map(({ line, reason }) => `${model.name}, line ${line}: ${reason}`).join('\n\n'),
    evidence: [
      ...findings.map(({ line, remedy }) => `Line ${line}: ${remedy}`),
      ...guards.map(
        ({ file }) =>
          `The result is the same only while the data stays so. The new test ${file} fails once it does not.`,
      ),
    ],
    found_by: `rule ${rules}`,
  });
}
