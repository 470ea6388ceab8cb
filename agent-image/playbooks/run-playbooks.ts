import { faultsOf } from '../pipelines/pipeline.js';
import { prove } from '../proof/prove.js';
import type { Conclusion, Inquiry } from '../triage/inquiry.js';
import type { Fix, Playbook, Scene } from './playbook.js';
import { renamedColumn } from './renamed-column.js';

const PLAYBOOKS: Playbook[] = [renamedColumn];
/** Mending one fault can uncover the next. */
const MAX_FIXES = 6;

export async function runPlaybooks(inquiry: Inquiry): Promise<Conclusion | undefined> {
  const { workspace, build, fault } = inquiry;
  let scene: Scene = {
    workspace,
    revision: workspace.base,
    build,
    fault,
    learn: (facts) => inquiry.learn(facts),
  };
  const fixes: (Fix & { playbook: string })[] = [];
  while (fixes.length < MAX_FIXES) {
    const fix = await firstFix(scene);
    if (!fix) break;
    fixes.push(fix);
    await workspace.say(`Proving a fix: ${fix.title}`);
    const revision = await workspace.repository.edit(scene.revision, fix.edits);
    const { proof, build: next } = await prove(workspace, build, revision);
    if (proof.verdict !== 'block') {
      const diagnosis = await inquiry.learn({
        title: fixes.map(({ title }) => title).join('; '),
        root_cause: fixes.map(({ cause }) => cause).join(' '),
        evidence: fixes.flatMap(({ evidence }) => evidence),
        found_by: `playbook ${[...new Set(fixes.map(({ playbook }) => playbook))].join(', ')}`,
        next_step: undefined,
        owner: undefined,
      });
      return { outcome: 'pull_request', diagnosis, revision, proof };
    }
    const reasons = proof.findings.filter(({ verdict }) => verdict === 'block').map(({ message }) => message);
    await inquiry.learn({ evidence: [fix.cause], tried: [`${fix.title}. Not enough: ${reasons.join(' ')}`] });
    const [remaining] = next ? faultsOf(next) : [];
    if (!next || !remaining || remaining.error === scene.fault.error) break;
    scene = { ...scene, revision, build: next, fault: remaining };
  }
  if (fixes.length > 0) {
    // Whoever takes over expects the sandbox of the unpatched failure.
    await workspace.warehouse.reset();
    await workspace.pipeline.build(workspace.base);
  }
  return undefined;
}

async function firstFix(scene: Scene) {
  for (const playbook of PLAYBOOKS) {
    const fix = await playbook.attempt(scene);
    if (fix) return { ...fix, playbook: playbook.name };
  }
  return undefined;
}
