// The rollback steps of a warehouse where a snapshot is a copy, and DDL can be rolled back.
import { posix } from 'node:path';
import type { RollbackStep } from '../../lib/contracts/proof.js';
import { count, shellQuote } from '../../lib/util/text.js';
import type { Node } from '../pipelines/graph.js';
import { shortName } from '../sql/names.js';
import type { Rewrite } from '../workspace.js';
import { formatNames, isStored, scriptSteps, withPurpose } from './rollback-steps.js';

interface SnapshotScripts {
  snapshot: string[];
  restore: string[];
  /** What else the restore does, and how it was rehearsed, a sentence each. */
  notes: string[];
  hasFailedRehearsal: boolean;
  /** What the snapshot needs, as a sentence. */
  needs?: string;
}

export const snapshotSchema = (runId: string) => `midwatch_before_${runId.replace(/\W/g, '_')}`;

export function snapshotSteps(rewrites: Rewrite[], scripts: SnapshotScripts): RollbackStep[] {
  const stored = rewrites.flatMap(({ was }) => (isStored(was) ? was.name : []));
  const saved = listRewritten(rewrites, ({ was }) => isStored(was));
  const created = listRewritten(rewrites, ({ was }) => !isStored(was));
  const preparing =
    stored.length > 0
      ? `Before merging, snapshot the ${stored.length === 1 ? 'table' : count(stored.length, 'table')} that it rewrites: ${formatNames(stored, 3)}. The snapshot holds ${saved}.`
      : 'Before merging, save the definitions of the views that it replaces.';
  const restoring = [
    'If the change has run, undo what it wrote.',
    created && `This drops ${created}, which production does not store today.`,
    ...scripts.notes,
  ];
  const backup = 'Before merging, back up the whole warehouse: the restore failed its rehearsal.';
  return [
    ...withPurpose('prepare', [
      ...scriptSteps([preparing, scripts.needs].filter(Boolean).join(' '), scripts.snapshot),
      ...(scripts.hasFailedRehearsal ? [{ text: backup }] : []),
    ]),
    ...scriptSteps(restoring.filter(Boolean).join(' '), scripts.restore),
  ];
}

export function listRewritten(rewrites: Rewrite[], chosen: (rewrite: Rewrite) => boolean): string {
  return formatNames(rewrites.filter(chosen).map(({ now }) => shortName(now)));
}

/** A shell command that gives each node's file to `program`, and stops at the first error. `path` is the project's folder. */
export function formatFileRuns(program: string, path: string, nodes: Node[]): string {
  const files = new Set(nodes.flatMap(({ file }) => (file ? posix.relative(path, file) : [])));
  return [...files].map((file) => `${program} ${shellQuote(file)}`).join(' &&\n');
}
