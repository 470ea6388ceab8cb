import type { Node } from '../pipelines/graph.js';
import type { Lineage } from './lineage.js';
import type { Workspace } from '../workspace.js';
import { personalColumns } from './labels.js';

export interface Privacy {
  /** Whether a value from this column may be quoted. */
  mayShow: (node: Node, column: string) => boolean;
}

export function withholdsRows({ job }: Pick<Workspace, 'job'>): boolean {
  return job.spec.pipeline.row_values === 'withhold';
}

export function privacyOf(workspace: Pick<Workspace, 'job'>, lineage: Lineage): Privacy {
  if (withholdsRows(workspace)) return { mayShow: () => false };
  const isPersonal = personalColumns(lineage);
  return { mayShow: (node, column) => !isPersonal(node, column) };
}
