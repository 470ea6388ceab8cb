import type { Node } from '../pipelines/graph.js';
import type { Workspace } from '../workspace.js';
import { findPersonalColumns } from './labels.js';
import type { Lineage } from './lineage.js';

export interface Privacy {
  /** Whether a value from this column may be quoted. */
  mayShow: (node: Node, column: string) => boolean;
}

export function withholdsRows({ job }: Pick<Workspace, 'job'>): boolean {
  return job.spec.pipeline.row_values === 'withhold';
}

export function buildPrivacy(workspace: Pick<Workspace, 'job'>, lineage: Lineage): Privacy {
  if (withholdsRows(workspace)) return { mayShow: () => false };
  const isPersonal = findPersonalColumns(lineage);
  return { mayShow: (node, column) => !isPersonal(node, column) };
}
