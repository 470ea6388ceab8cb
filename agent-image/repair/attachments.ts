// What the agent may attach to an escalation. Each is measured here, whatever the model says of it.
import type { Attachments } from '../agent/task.js';
import { faultName, listRealFaults } from '../pipelines/pipeline.js';
import { formatNames } from '../proof/rollback-steps.js';
import type { RefreshRehearsal } from './causes/history/rehearse-refresh.js';
import type { RepairTask } from './repair-task.js';
import { rehearseFullRefresh } from './triage/full-refresh.js';

export function repairAttachments(task: RepairTask): Attachments {
  const rehearsals = new Map<string, RefreshRehearsal>();
  return {
    async provePartial(revision) {
      const result = await task.provePartial(revision);
      const before = listRealFaults(task.build).map(faultName);
      const after = result.build ? listRealFaults(result.build).map(faultName) : before;
      const passing = result.proof.steps.filter((step) => step.after === 'pass' || step.after === 'warn');
      const fixed = before.filter((name) => passing.some((step) => step.name === name));
      const summary = [
        `The attached patch was built and compared, and its verdict is ${result.proof.verdict}.`,
        fixed.length > 0 && `It fixes ${formatNames(fixed)}.`,
        after.length > 0 && `Still failing with it: ${formatNames(after)}.`,
      ];
      return { result, summary: summary.filter(Boolean).join(' ') };
    },

    async rehearseRefresh(names) {
      const { graph } = task.build;
      const named = names.map((name) => {
        const node = graph.find(name);
        if (node?.kind !== 'model') throw new Error(`There is no model ${name}.`);
        return node;
      });
      const nodes = graph.nodes.filter((node) => named.includes(node));
      const key = nodes.map(({ id }) => id).join();
      const rehearsal = rehearsals.get(key) ?? (await rehearseFullRefresh(task, nodes));
      rehearsals.set(key, rehearsal);
      const { command, isFixed, returns, history, evidence } = rehearsal;
      const isSafe = isFixed && !history.some(({ losesHistory }) => losesHistory);
      const isEnough =
        isSafe && !returns && history.every(({ alteredColumns }) => alteredColumns.length === 0);
      const safeguard = task.workspace.rollback?.beforeFullRefresh?.(
        nodes.flatMap(({ relation }) => relation ?? []),
      );
      return {
        command,
        isSafe,
        isEnough,
        evidence: isSafe && safeguard ? [...evidence, safeguard] : evidence,
      };
    },
  };
}
