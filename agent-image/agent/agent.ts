import { clip } from '../../lib/util/text.js';
import { RowMasker } from '../lineage/row-masker.js';
import type { Revision } from '../repo/repository.js';
import { runConversation } from './loop.js';
import { type Attachments, type Conclusion, Draft, type Task } from './task.js';
import { codeTools } from './tools/code-tools.js';
import { compiledSqlTool } from './tools/compiled-sql.js';
import { dataTools } from './tools/data-tools.js';
import { FINISH, proofTools } from './tools/proof-tools.js';

const ENDINGS = {
  finished: { outcome: 'capped', why: 'The agent reached its limit before it had a proven fix.' },
  turns: { outcome: 'capped', why: 'The agent used all of its turns (max_turns).' },
  cost: { outcome: 'capped', why: 'The agent reached its cost limit (max_cost_usd).' },
  context: { outcome: 'capped', why: "The conversation filled the model's context window." },
  refusal: { outcome: 'escalate', why: 'The model declined to work on this.' },
  unfinished: { outcome: 'escalate', why: 'The model stopped without a proven fix or a diagnosis.' },
} as const;

export async function workWithAgent(
  task: Task,
  briefing: (masker: RowMasker) => Promise<string>,
  start: Revision = task.workspace.base,
  attachments?: Attachments,
): Promise<Conclusion> {
  const { workspace } = task;
  const { job, warehouse } = workspace;
  const draft = new Draft(task, start);
  const masker = new RowMasker(workspace, () => [task.build.graph, draft.graph]);
  let conclusion: Conclusion | undefined;
  const { ended, spent, model, lastText, wasLastTurn } = await runConversation(job, {
    system: job.spec.instructions,
    briefing: await briefing(masker),
    tools: [
      ...codeTools(workspace, draft, masker),
      ...dataTools(warehouse, draft, masker),
      compiledSqlTool(workspace, draft),
      ...proofTools(task, draft, (reached) => (conclusion = reached), attachments),
    ],
    finishTool: FINISH,
  });
  // A diagnosis forced by a cap is reported as capped, not as a decision to escalate.
  if (conclusion && (conclusion.outcome === 'pull_request' || !wasLastTurn)) {
    return { ...conclusion, diagnosis: { ...conclusion.diagnosis, found_by: model }, spent };
  }
  const { outcome, why } = ENDINGS[ended];
  const diagnosis = await task.learn({
    found_by: conclusion ? model : task.diagnosis.found_by,
    tried: lastText && !conclusion ? [`The model's last message (unverified): ${clip(lastText, 1000)}`] : [],
    next_step: `${why} ${task.diagnosis.next_step ?? 'Continue from the transcript, or run it again with higher limits.'}`,
  });
  return { outcome, diagnosis, spent, partial: conclusion?.partial };
}
