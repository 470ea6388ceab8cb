// A suspension comes after many failures, long after the incident opened. No fix works until someone resumes the object.
import type { Conclusion, Trigger } from '../../incidents/trigger.js';
import type { Execution } from './history.js';
import type { GraphRoot } from './task-graphs.js';
import type { ListedObject } from './watched.js';

export function isSuspendedTable(node: string, objects: ListedObject[]): boolean {
  return objects.some((object) => object.node === node && object.scheduling_state === 'SUSPENDED');
}

export function resumeTable(node: string): string {
  return `ALTER DYNAMIC TABLE ${node} RESUME;`;
}

export function tableSuspension({ node }: Execution): Trigger['alert'] {
  return {
    title: `${node} is suspended`,
    text: `Its last refresh failed, and neither it nor the dynamic tables that read it refresh any more. Snowflake suspends a table after five failures in a row. Once it is fixed: ${resumeTable(node)}`,
  };
}

/** There is no next refresh to wait for. */
export function withResume(conclusion: Conclusion, { node }: Execution): Conclusion {
  if (conclusion.outcome === 'retry')
    return { ...conclusion, next_step: 'It is suspended, so resume it.', command: resumeTable(node) };
  const resume = `It is suspended, so then run ${resumeTable(node)}`;
  return { ...conclusion, next_step: [conclusion.next_step, resume].filter(Boolean).join(' ') };
}

export function taskSuspension({ node, graph_id }: Execution, root: GraphRoot | undefined): Trigger['alert'] {
  const unknown = graph_id ? { kind: 'TASK GRAPH', name: '<graph>' } : { kind: 'TASK', name: node };
  const { kind, name } = root ?? unknown;
  return {
    title: `Snowflake has suspended ${root || !graph_id ? name : `the task graph of ${node}`}`,
    text: `${node} failed too many times in a row, so it no longer runs. Once it is fixed: ALTER ${kind} ${name} RESUME;`,
  };
}
