import { z } from 'zod';
import type { TableChange } from '../../../lib/contracts/proof.js';
import { clip, count } from '../../../lib/util/text.js';
import { faultName, listFaults } from '../../pipelines/pipeline.js';
import type { ProofResult } from '../../proof/prove.js';
import {
  type SideResult,
  type TriedRows,
  TRY_ROWS_DESCRIPTION,
  tryRows,
  tryRowsShape,
} from '../../proof/synthetic/try-rows.js';
import type { Conclusion, Draft, Task } from '../task.js';
import { defineTool, type Tool } from '../tool.js';
import { truncateLines } from './listing.js';

export const FINISH = 'finish';
/** Findings about the patch itself come first, so truncation drops only downstream effects. */
const MAX_FINDINGS = 25;
const MAX_CONSEQUENCES = 3;
const MAX_TABLES = 25;
const MAX_TOTALS = 3;
export const MAX_FAULTS = 5;

const finishSchema = z.object({
  outcome: z
    .enum(['pull_request', 'escalate'])
    .describe('pull_request proposes your edits. escalate discards them: a person must act.'),
  title: z.string().min(1).max(200).describe('One line: what the patch does, or what is wrong.'),
  root_cause: z
    .string()
    .min(1)
    .max(2000)
    .describe('What is wrong, where, and why. Name the table and column, or the commit.'),
  evidence: z.array(z.string().max(1000)).max(10).describe('Facts that you measured, with their numbers.'),
  next_step: z
    .string()
    .max(1000)
    .optional()
    .describe('What a person should do, beyond reviewing a patch. Required for escalate.'),
  owner: z.string().max(200).optional().describe('Who must take that step, as named in the project.'),
  reply: z
    .string()
    .max(2000)
    .optional()
    .describe('Only when you were given feedback: your answer to its author.'),
});

export function proofTools(task: Task, draft: Draft, conclude: (conclusion: Conclusion) => void): Tool[] {
  return [
    defineTool({
      name: 'prove',
      description:
        'Builds and tests your edits on a fresh copy of production, compares the numbers and gives the verdict. The sandbox then holds that build.',
      input: z.object({}),
      run: async () => describeProofResult(await draft.prove()),
    }),
    defineTool({
      name: 'try_rows',
      description: TRY_ROWS_DESCRIPTION,
      input: z.object(tryRowsShape),
      async run(request) {
        const { workspace } = task;
        return describeTriedRows(
          await tryRows(workspace, { trusted: workspace.base, patched: draft.revision }, request),
        );
      },
    }),
    defineTool({
      name: FINISH,
      description:
        'Ends the run with your diagnosis. For pull_request it proves the edits if you have not, and refuses a blocked patch.',
      input: finishSchema,
      async run({ outcome, ...facts }) {
        if (outcome === 'escalate') {
          if (!facts.next_step) throw new Error('escalate needs a next_step.');
          conclude(await task.escalate(facts));
          return { finished: true };
        }
        const result = await draft.prove();
        if (result.proof.verdict === 'block') {
          await task.learn({ tried: [`The model proposed "${facts.title}", because: ${facts.root_cause}`] });
          throw new Error(`No pull request. Fix the patch, or escalate.\n${describeProofResult(result)}`);
        }
        conclude(await task.propose(draft.revision, result, facts));
        return { finished: true };
      },
    }),
  ];
}

function describeProofResult({ proof, build, remark }: ProofResult): string {
  const faults = build && proof.verdict === 'block' ? listFaults(build) : [];
  if (faults.length > 0) {
    const errors = faults.map((fault) => `${faultName(fault)} fails:\n${clip(fault.error, 2000)}`);
    return ['Verdict: block', ...truncateLines(MAX_FAULTS, errors)].join('\n');
  }
  const passed = proof.steps.filter(({ after }) => after === 'pass' || after === 'warn').length;
  const findings = proof.findings.map(({ verdict, message, consequences = [] }) =>
    [
      `- ${verdict === 'pass' ? 'note' : verdict}: ${message}`,
      ...truncateLines(
        MAX_CONSEQUENCES,
        consequences.map((each) => `  - so ${each.message}`),
      ),
    ].join('\n'),
  );
  return [
    `Verdict: ${proof.verdict}`,
    ...(remark ? [remark] : []),
    ...(proof.steps.length > 0
      ? [`${passed} of ${proof.steps.length} models and tests pass. Baseline: ${proof.baseline}.`]
      : []),
    ...truncateLines(MAX_FINDINGS, [
      ...findings,
      ...(proof.synthetic?.notes ?? []).map((note) => `- note: ${note}`),
    ]),
    ...truncateLines(MAX_TABLES, proof.tables.map(describeChange)),
  ].join('\n');
}

function describeTriedRows({ differs, before, after, empty_inputs }: TriedRows): string {
  const describe = (result: SideResult) =>
    'error' in result
      ? [`It fails: ${result.error}`]
      : [
          result.columns.join(' | '),
          ...result.rows.map((row) =>
            row.map((cell) => (cell === null ? 'NULL' : JSON.stringify(cell))).join(' | '),
          ),
          `[${result.is_truncated ? 'The first ' : ''}${count(result.rows.length, 'row')}]`,
          `Failing tests: ${result.failing_tests.join(', ') || 'none'}`,
        ];
  return [
    differs ? 'The results differ.' : 'error' in after ? 'Both fail.' : 'The results are the same.',
    'Without your edits:',
    ...describe(before),
    '',
    'With your edits:',
    ...describe(after),
    ...(empty_inputs.length > 0 ? ['', `These inputs had no rows: ${empty_inputs.join(', ')}`] : []),
  ].join('\n');
}

function describeChange(change: TableChange): string {
  const { name, materialization, rows_before, rows_after, shared, totals = [] } = change;
  const matched = shared?.key.length
    ? `; ${shared.rows} have their ${shared.key.join(', ')} on both sides`
    : '';
  const sums = totals
    .slice(0, MAX_TOTALS)
    .map(({ column, before, after }) => `; sum of ${column} ${before} to ${after}`);
  return `- ${name} (${materialization}): ${rows_before ?? 'no'} rows before, ${rows_after ?? 'no'} after${matched}${sums.join('')}`;
}
