// A function runs as it was last deployed, so neither a merge nor a revert changes it.
import type { Graph } from '../../../pipelines/graph.js';
import { normalize } from '../script.js';
import { planStatement } from '../sql/plan.js';
import { splitScript } from '../sql/statements.js';

function listFunctions({ nodes }: Graph) {
  // A task or a procedure creates its functions each time that it runs.
  const deployed = nodes.filter(
    ({ task, calls, script = '' }) => !task && !calls && /\bfunction\b/i.test(script),
  );
  return deployed.flatMap(({ file = '', script = '' }) =>
    splitScript(script).flatMap((sql) => {
      const plan = planStatement(sql);
      return plan.does === 'function' ? { file, name: plan.name.parts.join('.'), code: normalize(sql) } : [];
    }),
  );
}

/** The functions of `to` that `from` lacks, or defines in another way. */
export function findChangedFunctions(from: Graph, to: Graph): { file: string; name: string }[] {
  const old = new Set(listFunctions(from).map(({ code }) => code));
  return listFunctions(to).filter(({ code }) => !old.has(code));
}
