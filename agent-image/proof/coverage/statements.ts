// In a SQL folder, a changed statement that is not the query of a compared table is not checked, unless its effect is shown.
import { clip } from '../../../lib/util/text.js';
import type { Graph, Node } from '../../pipelines/graph.js';
import { canMean } from '../../sql/names.js';
import type { Grammar } from '../../sql/parser.js';
import { type Fact, uncheckedFact } from '../evidence.js';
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

/** `known` are the facts so far: a script that has lost its table, or whose frame changes, needs no other. */
export async function statementFacts(change: Change, objects: ObjectReport, known: Fact[]): Promise<Fact[]> {
  const { before, after, builds, files } = change;
  if (before.graph.nodes.length === 0) return [];
  const paths = new Set(files.map(({ path }) => path));
  const { grammar } = change.workspace.warehouse.dialect;
  const [was, now] = [listScripts(before.graph, paths, grammar), listScripts(after.graph, paths, grammar)];
  const everywhere = (scripts: Map<string, Script>) =>
    [...scripts.values()].flatMap(({ statements }) => statements);
  const [allOld, allNew] = [everywhere(was), everywhere(now)];
  const gone = new Set(
    known.flatMap(({ condition, node }) => (condition === 'removed_model' && node?.id) || []),
  );

  const facts: Fact[] = [];
  const reshaped: Script[] = [];
  for (const id of new Set([...was.keys(), ...now.keys()])) {
    const [old, script] = [was.get(id), now.get(id)];
    const node = (script ?? old)?.node;
    if (!node || old?.node.frame !== script?.node.frame) continue;
    const [oldStatements, statements] = [old?.statements ?? [], script?.statements ?? []];
    const isOwn = (statement: OutlinedStatement) =>
      [old, script].some((each) => each && buildsOwnTable(statement, each, after.graph));
    const isShown = (statement: OutlinedStatement, isAdded: boolean): boolean => {
      const { name = '', defines, replaces, does } = statement;
      if (does === 'nothing' || isOwn(statement) || objects.reported.has(name)) return true;
      if (does !== 'define' || !defines) return false;
      const [here, there] = isAdded ? [allNew, allOld] : [allOld, allNew];
      if (subtract(here, there, byHead).every(({ head }) => head !== statement.head)) return true;
      const hasOtherVersion = there.some((other) => other.defines === defines && other.name === name);
      // The added version is judged. A schema that exists needs no statement, and a lost index shows in the listing.
      if (!isAdded)
        return hasOtherVersion || defines === 'schema' || (defines === 'index' && objects.isListed(defines));
      if (defines === 'function' && hasOtherVersion) return replaces && areCallersCompared(change, name);
      if (defines === 'sequence' || defines === 'type') return !replaces && !hasOtherVersion;
      return objects.isListed(defines) || !hasOtherVersion;
    };
    // Only a table's own query is measured.
    const key = (statement: OutlinedStatement) => statement.head + (isOwn(statement) ? '' : statement.query);
    const added = subtract(statements, oldStatements, key).filter((each) => !isShown(each, true));
    const removed = subtract(oldStatements, statements, key).filter((each) => !isShown(each, false));
    const [first] = [...added, ...removed];
    if (first) {
      const others = added.length + removed.length > 1 ? ', among others' : '';
      const message = `${node.file} ${added.length > 0 ? 'now runs' : 'no longer runs'} ${quote(first)}${others}. No compared table shows its effect, so it was not checked.`;
      if (!(gone.has(id) && added.length === 0)) facts.push(uncheckedFact(message, node));
    } else if (old && script && !gone.has(id)) {
      const outline = (list: OutlinedStatement[]) => String(list.filter(isOwn).map(byHead));
      if (outline(oldStatements) !== outline(statements)) reshaped.push(script);
    }
  }

  const tables = reshaped
    .flatMap((script) => script.tables)
    .filter(
      ({ id }) =>
        before.graph.get(id) &&
        !gone.has(id) &&
        (builds?.candidate.build.results.get(id)?.status ?? 'pass') === 'pass',
    );
  const scripts = reshaped.map(({ node }) => node);
  for (const node of builds ? await findUnreplaced(change, builds, scripts, tables) : tables) {
    const why = builds
      ? 'a run does not replace the table whole, so that it may keep stale rows'
      : 'nothing was run';
    facts.push(
      uncheckedFact(
        `The statements that write ${node.name} change outside its query, and ${why}. That was not checked.`,
        node,
      ),
    );
  }
  return facts;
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
function areCallersCompared({ workspace, after: { graph }, compared }: Change, name: string): boolean {
  const names = new Set([name]);
  const callers = new Set<Node>();
  for (const called of names) {
    for (const node of graph.nodes.filter(
      ({ kind, script }) => kind === 'model' && mentions(script, called),
    )) {
      for (const statement of outlineScript(node.script ?? '', workspace.warehouse.dialect.grammar).filter(
        ({ text }) => mentions(text, called),
      )) {
        if (statement.defines === 'function') names.add(statement.name ?? called);
        else callers.add(node);
      }
    }
  }
  return callers.size > 0 && [...callers].every(({ id }) => compared.has(id));
}
