import { type Cost, describeCost } from '../../lib/contracts/scan.js';
import { describeLineage, describeTable } from '../agent/tools/data-tools.js';
import { formatBriefing } from '../repair/briefing.js';
import type { RewriteTask } from './rewrite-task.js';
import type { SmellFinding } from './smells/findings.js';

const MAX_INPUTS = 16;

export async function buildScanBriefing(
  { workspace, build, model }: RewriteTask,
  findings: SmellFinding[],
  cost?: Cost,
): Promise<string> {
  const { repository, base, warehouse, pipeline, job } = workspace;
  const node = build.graph.get(model.id) ?? model;
  const tables: string[] = [];
  for (const { relation } of [node, ...build.graph.getInputs(node)].slice(0, MAX_INPUTS))
    if (relation) tables.push(await describeTable(warehouse, relation));
  const kind = pipeline.kind === 'dbt' ? 'a dbt project' : 'a folder of SQL files';
  const listed = findings.map(
    ({ line, rule, reason, remedy }) => `Line ${line}, ${rule}: ${reason} ${remedy}`,
  );
  return formatBriefing(
    `A scan of ${job.spec.pipeline.id}, ${kind} on ${warehouse.dialect.name}, found waste in ${model.name}.`,
    [
      ['Findings', listed.join('\n')],
      ['Cost', cost && describeCost(cost)],
      [`File ${model.file}`, await repository.read(base, model.file ?? '')],
      ['Tables', tables.join('\n')],
      ['Lineage', describeLineage(build.graph, node)],
    ],
  );
}
