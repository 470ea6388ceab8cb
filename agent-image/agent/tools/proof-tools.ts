import { z } from 'zod';
import type { TableChange } from '../../../lib/contracts/proof.js';
import { clip, count } from '../../../lib/util/text.js';
import { keepsHistory, type Node } from '../../pipelines/graph.js';
import { faultName, listFaults } from '../../pipelines/pipeline.js';
import type { ProofResult } from '../../proof/prove.js';
import { formatNames } from '../../proof/rollback-steps.js';
import {
  type SideResult,
  type TriedRows,
  TRY_ROWS_DESCRIPTION,
  tryRows,
  tryRowsShape,
} from '../../proof/synthetic/try-rows.js';
import { findTable } from '../../sandbox/warehouse.js';
import type { Workspace } from '../../workspace.js';
import type { Attachments, Conclusion, Draft, Task } from '../task.js';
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

const models = z.array(z.string()).min(1).max(10);

const repairFinishSchema = finishSchema.extend({
  outcome: z
    .enum(['pull_request', 'operation', 'escalate'])
    .describe(
      'pull_request proposes your edits. operation: no code needs to change, and the full_refresh mends it. escalate: a person must act.',
    ),
  attach_edits: z
    .boolean()
    .optional()
    .describe(
      'With escalate: attach your edits as a partial fix. They are proven first. Otherwise they are discarded.',
    ),
  full_refresh: models
    .optional()
    .describe(
      'With operation or escalate: the incremental models that a person should rebuild. That is rehearsed first.',
    ),
});
type Finish = z.output<typeof repairFinishSchema>;

export function proofTools(
  task: Task,
  draft: Draft,
  conclude: (conclusion: Conclusion) => void,
  attachments?: Attachments,
): Tool[] {
  const { workspace } = task;
  const describe = async (result: ProofResult) =>
    describeProofResult(result, await describeLoads(workspace, result));

  async function attachPatch() {
    if (!attachments || draft.revision === workspace.base) throw new Error('There are no edits to attach.');
    const { result, summary } = await attachments.provePartial(draft.revision);
    if (result.proof.verdict === 'block')
      throw new Error(
        `The edits cannot be attached. Fix them, or leave them out.\n${await describe(result)}`,
      );
    return { summary, partial: { revision: draft.revision, proof: result.proof } };
  }

  /** Ends with no pull request. A command or a patch goes with it only if the sandbox bears it out. */
  async function handOver(
    outcome: 'operation' | 'escalate',
    { attach_edits, full_refresh, ...facts }: Omit<Finish, 'outcome'>,
  ) {
    if (!facts.next_step) throw new Error(`${outcome} needs a next_step.`);
    if (outcome === 'operation' && (!full_refresh || attach_edits))
      throw new Error('operation needs full_refresh, and takes no edits.');
    const refresh = full_refresh && (await attachments?.rehearseRefresh(full_refresh));
    if (refresh && !(outcome === 'operation' ? refresh.isEnough : refresh.isSafe))
      throw new Error(`The rehearsal does not support that full refresh. ${refresh.evidence.join(' ')}`);
    const patch = attach_edits ? await attachPatch() : undefined;
    const evidence = [...facts.evidence, ...(refresh?.evidence ?? []), ...(patch ? [patch.summary] : [])];
    const diagnosis = await task.learn({ ...facts, evidence, command: refresh?.command });
    conclude({ outcome, diagnosis, partial: patch?.partial });
  }

  return [
    ...(attachments && workspace.pipeline.kind === 'dbt' ? [rehearseTool(attachments)] : []),
    defineTool({
      name: 'prove',
      description:
        'Builds and tests your edits on a fresh copy of production, compares the numbers and gives the verdict. The sandbox then holds that build.',
      input: z.object({}),
      run: async () => describe(await draft.prove()),
    }),
    defineTool({
      name: 'try_rows',
      description: TRY_ROWS_DESCRIPTION,
      input: z.object(tryRowsShape),
      async run(request) {
        return describeTriedRows(
          await tryRows(workspace, { trusted: workspace.base, patched: draft.revision }, request),
        );
      },
    }),
    defineTool<Finish>({
      name: FINISH,
      description:
        'Ends the run with your diagnosis. For pull_request it proves the edits if you have not, and refuses a blocked patch.',
      input: attachments ? repairFinishSchema : finishSchema,
      async run({ outcome, attach_edits, full_refresh, ...facts }) {
        if (outcome !== 'pull_request') {
          await handOver(outcome, { ...facts, attach_edits, full_refresh });
          return { finished: true };
        }
        if (full_refresh)
          throw new Error(
            'full_refresh is rehearsed without your edits, so it cannot go with a pull request.',
          );
        const result = await draft.prove();
        if (result.proof.verdict === 'block') {
          await task.learn({ tried: [`The model proposed "${facts.title}", because: ${facts.root_cause}`] });
          throw new Error(`No pull request. Fix the patch, or escalate.\n${await describe(result)}`);
        }
        conclude(await task.propose(draft.revision, result, facts));
        return { finished: true };
      },
    }),
  ];
}

function rehearseTool(attachments: Attachments): Tool {
  return defineTool({
    name: 'rehearse_full_refresh',
    description:
      'Runs a full refresh of incremental models in the sandbox, without your edits, and then the next ordinary run. Says whether that clears the failure, whether it comes back, and what history would be lost. The sandbox is left as it was.',
    input: z.object({ models }),
    run: async (input) => (await attachments.rehearseRefresh(input.models)).evidence.join('\n'),
  });
}

/** Whether each table that keeps history was added to, or built from scratch. */
async function describeLoads({ warehouse }: Workspace, { build }: ProofResult): Promise<string[]> {
  const hasRun = ({ id }: Node) => /pass|warn|fail/.test(build?.results.get(id)?.status ?? '');
  const nodes = build?.graph.nodes.filter((node) => keepsHistory(node) && hasRun(node)) ?? [];
  const production = nodes.length > 0 ? await warehouse.tables('production') : [];
  const isAddedTo = ({ relation, settings }: Node) =>
    findTable(production, relation)?.isView === false && !settings?.includes('["full_refresh",true]');
  const list = (some: Node[], how: string) =>
    some.length > 0
      ? [
          `${how}: ${formatNames(
            some.map(({ name }) => name),
            MAX_TABLES,
          )}.`,
        ]
      : [];
  return [
    ...list(nodes.filter(isAddedTo), "Ran incrementally, on top of production's rows, as the next run will"),
    ...list(
      nodes.filter((node) => !isAddedTo(node)),
      'Built from scratch, so no incremental filter ran',
    ),
  ];
}

function describeProofResult({ proof, build, remark }: ProofResult, loads: string[]): string {
  const faults = build && proof.verdict === 'block' ? listFaults(build) : [];
  if (faults.length > 0) {
    const errors = faults.map((fault) => `${faultName(fault)} fails:\n${clip(fault.error, 2000)}`);
    return ['Verdict: block', ...truncateLines(MAX_FAULTS, errors), ...loads].join('\n');
  }
  const passed = proof.steps.filter(({ after }) => after === 'pass' || after === 'warn').length;
  const findings = proof.findings.map(({ verdict, message, consequences = [] }) =>
    [
      `- ${verdict === 'pass' ? 'note' : verdict}: ${message}`,
      ...truncateLines(
        MAX_CONSEQUENCES,
        consequences.map((each) => `  - As a result: ${each.message}`),
      ),
    ].join('\n'),
  );
  return [
    `Verdict: ${proof.verdict}`,
    ...(remark ? [remark] : []),
    ...(proof.steps.length > 0
      ? [`${passed} of ${proof.steps.length} models and tests pass. Baseline: ${proof.baseline}.`]
      : []),
    ...loads,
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
    differs
      ? 'The results differ.'
      : 'error' in after
        ? 'Both fail.'
        : 'The rows are the same. Compare the failing tests below.',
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
