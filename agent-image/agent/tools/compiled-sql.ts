import { z } from 'zod';
import { didYouMean } from '../../../lib/util/text.js';
import { hasPii, withholdsRows } from '../../lineage/labels.js';
import type { Node } from '../../pipelines/graph.js';
import type { Build } from '../../pipelines/pipeline.js';
import type { Workspace } from '../../workspace.js';
import type { Draft } from '../task.js';
import { defineTool, type Tool } from '../tool.js';

/** A template that queries the warehouse can write row values into its SQL. */
const READS_ROWS = /\b(run_query|load_result|statement)\s*\(/;

export function compiledSqlTool(workspace: Workspace, draft: Draft): Tool {
  function mayHoldPrivateValues({ graph, definitions = [] }: Build, node: Node): boolean {
    // An ephemeral model's SQL is part of its reader's.
    const inlined = graph
      .upstream([node])
      .filter((each) => each === node || each.materialization === 'ephemeral');
    const macros = definitions.filter(({ callers }) => inlined.some(({ id }) => callers.includes(id)));
    const code = [...inlined.map(({ template = '' }) => template), ...macros.map((macro) => macro.code)];
    return (
      (withholdsRows(workspace) || hasPii(graph) || hasPii(draft.task.build.graph)) &&
      code.some((text) => READS_ROWS.test(text))
    );
  }

  return defineTool({
    name: 'compiled_sql',
    description:
      "Shows the SQL of a model or test with its Jinja and macros expanded, as it ran in the latest build or prove. An incremental model's has its incremental filter. It can be pasted into query.",
    input: z.object({
      name: z.string(),
      from_scratch: z
        .boolean()
        .default(false)
        .describe('Compile a model now, with your edits, as for a full refresh.'),
    }),
    async run({ name, from_scratch }) {
      const known = draft.graph.find(name);
      const names = draft.graph.nodes.map((other) => other.name);
      if (!known) throw new Error(`There is no ${name}.${didYouMean(name, names)}`);
      const isCompiledNow = known.kind === 'model' && (from_scratch || !known.sql);
      const build = isCompiledNow ? await workspace.pipeline.compile(draft.revision, [known]) : draft.build;
      const node = build.graph.get(known.id);
      const sql = node?.sql ?? node?.script;
      if (!node || !sql) throw new Error(build.fatal?.error ?? `${known.name} has no compiled SQL.`);
      if (mayHoldPrivateValues(build, node))
        throw new Error(
          `The template of ${node.name} reads rows, which may be private, so its SQL is not shown.`,
        );
      const heading = isCompiledNow ? 'With your edits, as for a full refresh' : 'As in the latest build';
      return `-- ${heading}\n${sql.replace(/\n\s*\n/g, '\n').trim()}`;
    },
  });
}
