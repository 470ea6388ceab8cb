// In a SQL folder, a changed statement that is not the query of a compared table is not checked, unless its effect is shown.
import { clip } from '../../../lib/util/text.js';
import type { Graph, Node } from '../../pipelines/graph.js';
import { canMean } from '../../sql/names.js';
import type { Grammar } from '../../sql/parser.js';
import { type Condition, type Fact, uncheckedFact } from '../evidence.js';
import { type Change, mentions, subtract } from './change.js';
import type { ObjectReport } from './objects.js';
import { outlineScript, type OutlinedStatement } from './script-outline.js';
import { findUnreplaced } from './unwritten.js';

const MAX_QUOTED = 100;

/** A file or a task, with a node for each of its tables. */
interface Script {
  node: Node;
  tables: Node[];
  statements: OutlinedStatement[];
}

const quote = ({ text }: OutlinedStatement) => `\`${clip(text.replace(/\s+/g, ' '), MAX_QUOTED)}\``;
const byHead = ({ head }: OutlinedStatement) => head;

/** The statements of all the changed files, on each side. */
interface Sides {
  before: OutlinedStatement[];
  after: OutlinedStatement[];
}

/** `known` are the facts so far: a script that has lost its table, or whose frame changes, needs no other. */
export async function statementFacts(change: Change, objects: ObjectReport, known: Fact[]): Promise<Fact[]> {
  const { workspace, before, after, files } = change;
  if (workspace.pipeline.kind !== 'sql' || before.graph.nodes.length === 0) return [];
  const paths = new Set(files.map(({ path }) => path));
  const { grammar } = workspace.warehouse.dialect;
  const [was, now] = [listScripts(before.graph, paths, grammar), listScripts(after.graph, paths, grammar)];
  const listAll = (scripts: Map<string, Script>) =>
    [...scripts.values()].flatMap(({ statements }) => statements);
  const all = { before: listAll(was), after: listAll(now) };
  const has = (id: string, wanted: Condition) =>
    known.some(({ condition, node }) => condition === wanted && node?.id === id);

  const facts: Fact[] = [];
  const reshaped: Node[] = [];
  for (const id of new Set([...was.keys(), ...now.keys()])) {
    const [old, script] = [was.get(id), now.get(id)];
    const node = (script ?? old)?.node;
    if (!node || (old?.node.frame !== script?.node.frame && has(id, 'unchecked_values'))) continue;
    const isOwn = (statement: OutlinedStatement) =>
      [old, script].some((each) => each && buildsOwnTable(statement, each, after.graph));
    const [oldStatements = [], statements = []] = [old?.statements, script?.statements];
    const findUnshown = (list: OutlinedStatement[], others: OutlinedStatement[], side: keyof Sides) =>
      subtract(list, others, ({ head, query }) => head + query).filter(
        (each) => !isOwn(each) && !isShown(change, objects, all, each, side),
      );
    const added = findUnshown(statements, oldStatements, 'after');
    const removed = has(id, 'removed_model') ? [] : findUnshown(oldStatements, statements, 'before');
    const [first, ...others] = [...added, ...removed];
    const outline = (list: OutlinedStatement[]) => String(list.filter(isOwn).map(byHead));
    if (first) {
      const what = `${added.length > 0 ? 'now runs' : 'no longer runs'} ${quote(first)}${others.length > 0 ? ', among others' : ''}`;
      const later = after.graph.downstream([node]).map((each) => each.id);
      const limit = known.some((fact) => fact.rows && later.includes(fact.node?.id ?? ''))
        ? 'Any effect outside the compared tables was not checked.'
        : 'No compared table shows its effect, so it was not checked.';
      facts.push(uncheckedFact(`${node.file} ${what}. ${limit}`, node));
    } else if (
      outline(oldStatements) !== outline(statements) ||
      (script && isRedefinedInFile(change, script.node))
    ) {
      reshaped.push(
        ...(script?.tables ?? []).filter(
          (table) => before.graph.get(table.id) && !has(table.id, 'removed_model'),
        ),
      );
    }
  }
  return [...facts, ...(await reshapedFacts(change, objects, reshaped))];
}

/** For a statement that only this side has, and that writes no table of its script's. */
function isShown(
  change: Change,
  objects: ObjectReport,
  all: Sides,
  statement: OutlinedStatement,
  side: keyof Sides,
): boolean {
  const { name = '', head, defines, replaces, does } = statement;
  if (does === 'nothing' || objects.reported.has(name)) return true;
  if (does !== 'define' || !defines) return false;
  if (defines === 'function' && objects.isSkipped(name)) return false;
  const others = side === 'after' ? all.before : all.after;
  const isMoved = subtract(all[side], others, byHead).every((other) => other.head !== head);
  if (isMoved) return true;
  const hasOtherVersion = others.some((other) => other.defines === defines && other.name === name);
  // The new version is the one judged. A schema that exists needs no statement, and a lost index shows in the listing.
  if (side === 'before')
    return hasOtherVersion || defines === 'schema' || (defines === 'index' && objects.isListed(defines));
  if (defines === 'function' && hasOtherVersion) return replaces && areCallersCompared(change, name);
  if (defines === 'sequence' || defines === 'type') return !replaces && !hasOtherVersion;
  return objects.isListed(defines) || !hasOtherVersion;
}

/** A warehouse's steps leave out the parts of a CREATE that its sandbox cannot run, such as a masking policy. */
function isRedefinedInFile({ workspace, files }: Change, { file, script }: Node): boolean {
  const texts = files.find(({ path }) => path === file);
  if (!texts?.before || !texts.after || texts.after.includes(script ?? '')) return false;
  const [was = [], now = []] = [texts.before, texts.after].map((text) =>
    outlineScript(text, workspace.warehouse.dialect.grammar).filter(({ does }) => does === 'create'),
  );
  return subtract(was, now, byHead).some(({ name }) => now.some((other) => other.name === name));
}

/** For tables whose statements change outside their queries. The comparison holds only if a run replaces them whole. */
async function reshapedFacts(change: Change, objects: ObjectReport, tables: Node[]): Promise<Fact[]> {
  const { builds } = change;
  const toFact = (why: string) => (node: Node) =>
    uncheckedFact(
      `The statements that write ${node.name} change outside its query. That was not checked: ${why}.`,
      node,
    );
  if (!builds) return tables.map(toFact('nothing was run'));
  if (!objects.isListed('constraint'))
    return tables.map(toFact("the sandbox does not show a table's constraints and policies"));
  const built = tables.filter(({ id }) => builds.candidate.build.results.get(id)?.status === 'pass');
  const unreplaced = await findUnreplaced(change, builds, built);
  return unreplaced.map(toFact('a run does not replace the table whole, so it may keep stale rows'));
}

/** The scripts of these files, by their first node's id. */
function listScripts(graph: Graph, paths: Set<string>, grammar: Grammar): Map<string, Script> {
  const scripts = new Map<string, Script>();
  for (const node of graph.nodes) {
    if (node.kind !== 'model' || node.script === undefined || !paths.has(node.file ?? '')) continue;
    const first = graph
      .getParents(node)
      .find(({ file, script }) => file === node.file && script === node.script);
    const script = scripts.get(first?.id ?? '') ?? {
      node,
      tables: [],
      statements: outlineScript(node.script, grammar),
    };
    if (node.relation) script.tables.push(node);
    scripts.set(script.node.id, script);
  }
  return scripts;
}

/** Whether it writes one of the script's tables or a scratch table of the script's own, or controls a transaction. */
function buildsOwnTable(
  { does, target }: OutlinedStatement,
  { tables, statements }: Script,
  graph: Graph,
): boolean {
  if (tables.length === 0) return false;
  if (does === 'transaction') return true;
  if (!target) return false;
  const isTarget = ({ relation }: Node) => relation !== undefined && canMean(target, relation);
  const isCreatedHere = statements.some(
    (other) => other.does === 'create' && String(other.target) === String(target),
  );
  return tables.some(isTarget) || (isCreatedHere && !graph.nodes.some(isTarget));
}

/** Whether some table calls a function, directly or through others, and all that do were compared. */
function areCallersCompared({ workspace, before, after, compared }: Change, name: string): boolean {
  const names = new Set([name]);
  const callers = new Set<string>();
  for (const called of names) {
    for (const { id, kind, script = '' } of after.graph.nodes) {
      const statements =
        kind === 'model' && mentions(script, called)
          ? outlineScript(script, workspace.warehouse.dialect.grammar)
          : [];
      for (const statement of statements.filter(({ text }) => mentions(text, called))) {
        if (statement.defines === 'function') names.add(statement.name ?? called);
        else if (before.graph.get(id)) callers.add(id);
      }
    }
  }
  return callers.size > 0 && [...callers].every((id) => compared.has(id));
}
