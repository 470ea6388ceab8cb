import { faultsOf } from '../pipelines/pipeline.js';
import type { Trial } from '../proof/prove.js';
import type { Conclusion, Inquiry } from '../triage/inquiry.js';
import type { Revision } from '../workspace/repository.js';
import type { Fix, Playbook, Scene } from './playbook.js';
import { renamedColumn } from './renamed-column.js';

const PLAYBOOKS: Playbook[] = [renamedColumn];
/** Mending one fault can uncover the next. */
const MAX_FIXES = 6;

type Mend = Fix & { playbook: string };

export async function runPlaybooks(inquiry: Inquiry): Promise<Conclusion | undefined> {
  const { workspace, build, fault } = inquiry;
  let scene: Scene = {
    workspace,
    revision: workspace.base,
    build,
    fault,
    learn: (facts) => inquiry.learn(facts),
  };
  const fixes: Mend[] = [];
  let proven: { revision: Revision; trial: Trial; fixes: Mend[] } | undefined;
  let obstacle = '';
  while (fixes.length < MAX_FIXES) {
    const fix = await firstFix(scene);
    if (!fix) break;
    fixes.push(fix);
    await workspace.say(`Proving a fix: ${fix.title}`);
    const revision = await workspace.repository.edit(scene.revision, fix.edits);
    const trial = await inquiry.prove(revision);
    const blocks = trial.proof.findings.filter(({ verdict }) => verdict === 'block');
    obstacle = blocks.map(({ message }) => message).join(' ');
    if (blocks.length === 0) proven = { revision, trial, fixes: [...fixes] };
    const [remaining] = trial.build ? faultsOf(trial.build) : [];
    if (!trial.build || !remaining || remaining.error === scene.fault.error) break;
    // From here on, a playbook that declines is talking about another fault.
    scene = { workspace, revision, build: trial.build, fault: remaining, learn: async () => {} };
  }
  if (proven) return inquiry.propose(proven.revision, proven.trial, summaryOf(proven.fixes));
  if (fixes.length > 0) {
    const { title, root_cause, evidence } = summaryOf(fixes);
    await inquiry.learn({ root_cause, evidence, tried: [`${title}. That is not enough: ${obstacle}`] });
    // Whoever takes over expects the sandbox of the unpatched failure.
    await workspace.warehouse.reset((await inquiry.prover.baseline()).side);
  }
  return undefined;
}

function summaryOf(fixes: Mend[]) {
  const distinct = (texts: string[]) => [...new Set(texts)];
  return {
    title: distinct(fixes.map(({ title }) => title)).join('; '),
    root_cause: distinct(fixes.map(({ cause }) => cause)).join(' '),
    evidence: fixes.flatMap(({ evidence }) => evidence),
    found_by: `playbook ${distinct(fixes.map(({ playbook }) => playbook)).join(', ')}`,
  };
}

async function firstFix(scene: Scene): Promise<Mend | undefined> {
  for (const playbook of PLAYBOOKS) {
    const fix = await playbook.attempt(scene);
    if (fix) return { ...fix, playbook: playbook.name };
  }
  return undefined;
}
