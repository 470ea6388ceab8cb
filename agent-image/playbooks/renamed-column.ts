import type { Node } from '../pipelines/graph.js';
import { quoted, sameName, shortName } from '../sql/names.js';
import { renameColumn } from '../sql/rename-column.js';
import { isColumnUse, outline } from '../sql/scopes.js';
import { identifierOf } from '../sql/tokens.js';
import { missingColumnIn } from '../warehouse/errors.js';
import { findTable, type Table, unlessRefused } from '../warehouse/warehouse.js';
import type { Edits } from '../workspace/repository.js';
import type { Playbook, Scene } from './playbook.js';
import { clearWinner, screen } from './screen.js';
import { witnessesOf } from './witnesses.js';

/** Stands for the new name, so that one compilation serves every candidate. */
const SLOT = 'midwatch_new_name';
const SLOT_USE = new RegExp(String.raw`(?:(?:\w+|"[^"]+")\.)?${SLOT}`, 'g');
const MAX_CANDIDATES = 60;

interface Input {
  node: Node;
  table: Table;
}

/** An input lost a column. The column that restores the last good values is its new name, whatever it is called. */
export const renamedColumn: Playbook = {
  name: 'renamed-column',
  async attempt(scene) {
    const { workspace, revision, build, fault } = scene;
    const { repository, warehouse, pipeline } = workspace;
    const lost = missingColumnIn(fault.error);
    if (!lost || fault.node?.kind !== 'model') return undefined;
    const tables = await warehouse.tables('sandbox');
    const inputs = build.graph.inputsOf(fault.node).flatMap((node) => {
      const table = findTable(tables, node.relation);
      return table ? [{ node, table }] : [];
    });
    const template = await withSlot(scene, fault.node, lost, inputs);
    if (template.size === 0) return undefined;

    const { graph } = await pipeline.compile(await repository.edit(revision, template));
    const candidates = unreadColumns(graph.get(fault.node.id)?.sql ?? '', inputs);
    const rewrites = [...candidates.keys()].map(
      (name) => [name, (sql: string) => sql.replaceAll(SLOT, () => quoted(name))] as const,
    );
    const witnesses = await witnessesOf(warehouse, graph, fault.node);
    const scores = await screen(witnesses, (sql) => sql.replace(SLOT_USE, 'null'), new Map(rewrites));
    const results = scores
      .slice(0, 4)
      .map(({ label, detail }) => `Reading \`${label}\` gives the last good ${detail}.`);
    const winner = clearWinner(scores);
    const input = winner && candidates.get(winner.label);
    if (!winner || !input) {
      const names = inputs.map(({ table }) => shortName(table)).join(', ');
      const why =
        scores.length > 0
          ? 'none clearly restores the last good values'
          : 'there was no candidate, or no last good value to test one with';
      await scene.learn({
        root_cause: `${fault.node.name} reads the column \`${lost}\`, which is not in ${names}.`,
        evidence: results,
        tried: [`Looked for \`${lost}\` under a new name: ${why}.`],
      });
      return undefined;
    }

    const isPlain =
      /^[a-z_]\w*$/i.test(winner.label) &&
      (await unlessRefused(
        warehouse.query(`select ${winner.label} from (select 1 as ${quoted(winner.label)})`),
      ));
    const spelling = isPlain ? winner.label : quoted(winner.label);
    const table = shortName(input.table);
    return {
      edits: new Map(
        [...template].map(([file, text]) => [file, text?.replaceAll(SLOT, () => spelling) ?? null]),
      ),
      title: `Read ${lost} from ${winner.label} in ${fault.node.name}`,
      cause: `\`${table}.${lost}\` was renamed to \`${winner.label}\`, and ${fault.node.name} still reads the old name.${input.node.owner ? ` ${table} belongs to ${input.node.owner}.` : ''}`,
      evidence: results,
    };
  },
};

/** The failed model's files, with the slot wherever they read the lost column. */
async function withSlot(
  { workspace, revision, build }: Scene,
  failed: Node,
  lost: string,
  inputs: Input[],
): Promise<Edits> {
  const tableHas = (name: string) =>
    inputs.some(
      ({ node, table }) =>
        [table.name, node.name.split('.').at(-1)].some((known) => known && sameName(known, name)) &&
        table.columns.some((column) => sameName(column.name, lost)),
    );
  const inlined = (node: Node): Node[] => [
    ...build.graph
      .parentsOf(node)
      .filter((parent) => parent.materialization === 'ephemeral')
      .flatMap(inlined),
    node,
  ];
  // The first to read it gives the old name back to the rest.
  for (const { file } of inlined(failed)) {
    const text = file && (await workspace.repository.read(revision, file));
    const edited = text && renameColumn(text, lost, SLOT, tableHas);
    if (file && edited && edited !== text) return new Map([[file, edited]]);
  }
  return new Map();
}

/** A column that the model already reads is not the lost one. */
function unreadColumns(sql: string, inputs: Input[]): Map<string, Input> {
  const read = new Set(
    outline(sql).scopes.flatMap((scope) =>
      scope.words.filter((word) => isColumnUse(word, scope)).map(({ token }) => identifierOf(token)),
    ),
  );
  const unread = inputs.flatMap((input) =>
    input.table.columns
      .filter(({ name }) => !read.has(name.toLowerCase()))
      .map(({ name }) => [name, input] as const),
  );
  return new Map(unread.slice(0, MAX_CANDIDATES));
}
