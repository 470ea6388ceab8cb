import type { Finding, TableChange } from '../../lib/proof.js';
import { count } from '../../lib/text.js';
import type { Graph } from '../pipelines/graph.js';

const needsHuman = (rule: string, message: string): Finding => ({ rule, verdict: 'needs_human', message });

export function tableFindings(table: TableChange): Finding[] {
  const { name, rows_before, rows_after, removed_columns, retyped_columns, shared } = table;
  const findings: Finding[] = [];
  if (rows_after === null) {
    findings.push({
      rule: 'unreadable',
      verdict: 'block',
      message: `${name} cannot be read after the patch.`,
    });
  }
  if (removed_columns.length > 0)
    findings.push(needsHuman('lost-columns', `${name} loses ${removed_columns.join(', ')}.`));
  for (const { name: column, from, to } of retyped_columns) {
    findings.push(needsHuman('retyped-column', `${name}.${column} changes from ${from} to ${to}.`));
  }
  const lost = (rows_before ?? 0) - (shared?.rows ?? rows_after ?? 0);
  if (lost > 0)
    findings.push(needsHuman('lost-rows', `${name} lacks ${count(lost, 'row')} that production holds.`));
  for (const { column, rows, nulled } of shared?.changed ?? []) {
    const blanks = nulled > 0 ? `; ${nulled} became NULL` : '';
    findings.push(
      needsHuman(
        'changed-values',
        `${name}.${column} differs from production in ${count(rows, 'row')}${blanks}.`,
      ),
    );
  }
  return findings;
}

/** A change to what judges the pipeline always goes to a person. */
export function testFindings(before: Graph, after: Graph): Finding[] {
  return before.nodes.flatMap(({ id, name, kind, fingerprint }) => {
    const now = after.get(id);
    if (!now && kind === 'model') return [needsHuman('removed-model', `The model ${name} is gone.`)];
    if (kind !== 'test' || now?.fingerprint === fingerprint) return [];
    return [needsHuman('edited-test', `The test ${name} is changed or gone.`)];
  });
}
