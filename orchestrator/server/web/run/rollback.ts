import type { RollbackStep } from '../../../../lib/contracts/proof.js';
import { orderRollback } from '../../../../lib/summary/rollback.js';
import { latestFindings } from '../../../store/run.js';
import type { RunView } from '../../../store/run-views.js';
import { command, type Content, headed, list, note, section, words } from '../parts.js';
import { findProposer, revertCommand, type ServerAddress } from './commands.js';

export function rollback(server: ServerAddress, view: RunView): Content {
  const { run, pr } = view;
  const found = latestFindings(run);
  if (!found?.proof || (found.outcome !== 'pull_request' && found.proof.rollback.length === 0))
    return undefined;
  const { before, steps, notes } = orderRollback(found.proof);
  const canRevert = pr?.state === 'merged' && !pr.reverted_at && findProposer(view).request.mode !== 'revert';
  const shown = list(
    steps,
    (step) => [
      showStep(step),
      canRevert && step === steps[0] && [' This proposes that:', revertCommand(server, view)],
    ],
    'steps',
  );
  // After the merge, a snapshot would keep the very data that is to be undone.
  const isMerged = pr?.state === 'merged';
  const preparations = !isMerged && list(before, showStep);
  return section(
    'rollback',
    'Rollback',
    note(isMerged && before.length > 0 && 'These steps rely on what was done before merging.'),
    headed('Before merging', preparations),
    preparations ? headed('To roll back', shown) : shown,
    notes.map((text) => note(words(text))),
  );
}

export function recovery({ run }: RunView): Content {
  const steps = list(latestFindings(run)?.recovery, showStep, 'steps');
  return section('recovery', 'Recovery steps besides this revert', steps);
}

function showStep(step: RollbackStep): Content {
  return [words(step.text), command(step.command)];
}
