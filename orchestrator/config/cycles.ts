import { UsageError } from '../../lib/util/errors.js';
import { didYouMean } from '../../lib/util/text.js';
import type { Workflow } from './workflows.js';

/** Refuses a chain that names no workflow, or that could run for ever. */
export function checkChains(workflows: Workflow[]): void {
  const names = workflows.map(({ name }) => name);
  const checked = new Set<Workflow>();
  function follow(workflow: Workflow, path: string[]): void {
    if (checked.has(workflow)) return;
    for (const [outcome, step] of Object.entries(workflow.next ?? {})) {
      const refuse = (problem: string) =>
        new UsageError(`workflows/${workflow.name}.json: next.${outcome} ${problem}`);
      const next = workflows.find(({ name }) => name === step.workflow);
      if (!next)
        throw refuse(
          `names no workflow.${didYouMean(step.workflow, names) || ` They are ${names.join(', ')}.`}`,
        );
      if (path.includes(next.name))
        throw refuse(
          `makes a cycle: ${[...path.slice(path.indexOf(next.name)), next.name].join(' > ')}. Remove one step.`,
        );
      if (next.kind === 'revert')
        throw refuse('names a revert, which needs a merged run. Use `midwatch revert`.');
      if (step.approvers && !step.after)
        throw refuse('lists approvers but does not wait for approval. Add "after": "approval".');
      follow(next, [...path, next.name]);
    }
    checked.add(workflow);
  }
  for (const workflow of workflows) follow(workflow, [workflow.name]);
}
