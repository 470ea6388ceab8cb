// What the rollback notes of every warehouse share.
import type { RollbackStep } from '../../lib/contracts/proof.js';
import type { Evidence } from './evidence.js';
import { loadPolicy } from './policy.js';

const MAX_NAMED = 20;

export const REHEARSAL_FAILED = 'Not proven: its rehearsal in the sandbox failed';
export const OVER_BUDGET = "Not rehearsed: the tables exceed the policy's budget.";

export async function canRehearse({ workspace, effects }: Evidence, tables: number): Promise<boolean> {
  const { budget } = await loadPolicy(workspace);
  return (
    tables <= budget.max_tables &&
    effects.every(
      ({ change }) => Math.max(change.rows_before ?? 0, change.rows_after ?? 0) <= budget.max_rows,
    )
  );
}

export function stepsOf(text: string, scripts: string[]): RollbackStep[] {
  return scripts.map((command, at) => ({
    text: at === 0 ? text : `The same, part ${at + 1} of ${scripts.length}.`,
    command,
  }));
}

/** Those that have a purpose keep it. */
export function toDo(purpose: RollbackStep['purpose'], steps: RollbackStep[]): RollbackStep[] {
  return steps.map((step) => ({ purpose, ...step }));
}

export function listed(names: string[]): string {
  const more = names.length - MAX_NAMED;
  return names.slice(0, MAX_NAMED).join(', ') + (more > 0 ? ` and ${more} more` : '');
}

export function shellWord(text: string): string {
  return /^[\w./-]+$/.test(text) ? text : `'${text.replaceAll("'", `'\\''`)}'`;
}
