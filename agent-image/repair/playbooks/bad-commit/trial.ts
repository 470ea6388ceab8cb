// Tries an edit on the failed query, without building anything.
import type { Graph, Node } from '../../../pipelines/graph.js';
import { inlineModels } from '../../../pipelines/inline.js';
import { listFaults } from '../../../pipelines/pipeline.js';
import type { Revision } from '../../../repo/repository.js';
import { catchSqlError, findQueryError, type Warehouse } from '../../../sandbox/warehouse.js';
import { maskJinja, withPlainNames } from '../../../sql/jinja-mask.js';
import { parseTags } from '../../../sql/jinja-tags.js';
import { type FailureContext, inlinedModels } from '../playbook.js';
import type { Candidate } from './candidate.js';
import { isSql, isYaml } from './edited-files.js';
import { isValidJinja } from './jinja.js';
import { readYamlValue } from './yaml.js';

/** A shorter piece of a template may also be in what a macro wrote. */
const MIN_PIECE_LENGTH = 12;

export interface Trial {
  /** Empty if there is none. */
  error: string;
  /** The failed model's query, if it is known. */
  sql?: string;
}

/** Whether a file parses, as far as that shows without compiling the project. */
export async function mayParse(
  { workspace, fault, readFile }: FailureContext,
  file: string,
  text: string,
): Promise<boolean> {
  const { pipeline, warehouse } = workspace;
  if (isYaml(file)) return readYamlValue(text) !== undefined;
  if (!isSql(file)) return true;
  if (pipeline.kind === 'dbt')
    return isValidJinja(text) || (fault.node !== undefined && !isValidJinja(await readFile(file)));
  return !(await hasSyntaxError(warehouse, text));
}

async function hasSyntaxError(warehouse: Warehouse, sql: string): Promise<boolean> {
  const error = await catchSqlError(warehouse.query(sql, { rows: 0, seconds: 1 }));
  return warehouse.dialect.parseError(error).is('syntax');
}

/** Whether an edit outside Jinja's tags leaves a model that parsed, with its tags masked, one that does not. */
export async function breaksSyntax(context: FailureContext, { edits, file }: Candidate): Promise<boolean> {
  const { warehouse, pipeline } = context.workspace;
  const [before, after] = [await context.readFile(file), edits.get(file)];
  if (pipeline.kind !== 'dbt' || !context.error.is('syntax') || !isSql(file) || after === undefined)
    return false;
  const tagsOf = (text: string) => String(splitTemplate(text).filter((_, at) => at % 2 === 1));
  if (tagsOf(before) !== tagsOf(after)) return false;
  const fails = (text: string) => hasSyntaxError(warehouse, withPlainNames(maskJinja(text)));
  return (await fails(after)) && !(await fails(before));
}

/** The text before, in and between a template's tags. */
function splitTemplate(text: string): string[] {
  const bounds = [0, ...parseTags(text).flatMap(({ start, end }) => [start, end])];
  return bounds.map((start, at) => text.slice(start, bounds[at + 1]).trim());
}

/** Makes the edit in the SQL that dbt compiled, which takes no time. That needs an edit outside Jinja's tags. */
export async function editCompiled(
  context: FailureContext,
  { edits }: Candidate,
): Promise<string | undefined> {
  const { node } = context.fault;
  let sql = context.workspace.pipeline.kind === 'dbt' ? node?.sql : undefined;
  for (const [file, text] of edits) {
    const isElsewhere = (model: Node) =>
      model.file === file && !(node && inlinedModels(context, node).includes(model));
    if (!sql || context.build.graph.nodes.some(isElsewhere)) return undefined;
    const original = await context.readFile(file);
    const [before, after] = [splitTemplate(original), splitTemplate(text)];
    if (before.length !== after.length) return undefined;
    for (const [at, piece] of before.entries()) {
      if (piece === after[at]) continue;
      const isUnique = piece.length >= MIN_PIECE_LENGTH && original.split(piece).length === 2;
      if (at % 2 === 1 || !isUnique || !sql.includes(piece)) return undefined;
      sql = sql.split(piece).join(after[at]);
    }
  }
  return sql;
}

export async function trySql({ workspace }: FailureContext, sql: string): Promise<Trial> {
  return { sql, error: await findQueryError(workspace.warehouse, sql) };
}

/** The models that failed, or that a failed test reads. */
function findFailedModels({ fault }: FailureContext, graph: Graph): Node[] {
  const failed = graph.nodes.filter(({ id, file }) =>
    fault.node ? id === fault.node.id : file === fault.file,
  );
  return failed
    .flatMap((node) => (node.kind === 'test' ? graph.getParents(node) : node))
    .filter(({ kind }) => kind === 'model');
}

/** Compiles the failed model. The models above it that the revision changes are read as queries, and not as tables. */
export async function tryRevision(context: FailureContext, revision: Revision): Promise<Trial> {
  const { workspace, build, fault, grammar } = context;
  const { pipeline, repository } = workspace;
  const files = await repository.changedFiles(context.revision, revision);
  const callers = (build.definitions ?? []).flatMap(({ file = '', callers }) =>
    files.includes(file) ? callers : [],
  );
  const findModels = (graph: Graph) => {
    const failed = findFailedModels(context, graph);
    const changed = graph.downstream(
      graph.nodes.filter(({ id, file = '' }) => files.includes(file) || callers.includes(id)),
    );
    const isBetween = (node: Node) =>
      changed.includes(node) && node.kind === 'model' && node.relation && node.materialization !== 'seed';
    return graph.upstream(failed).filter((node) => failed.includes(node) || isBetween(node));
  };
  const models = findModels(build.graph);
  const compiled = await (models.length > 0 ? pipeline.compile(revision, models) : pipeline.parse(revision));
  const [problem] = listFaults(compiled);
  if (problem) return { error: problem.error };
  if (!fault.node) return { error: '' };
  const chain = findModels(compiled.graph);
  // A script that is no single query can only be parsed.
  if (chain.length === 0 || chain.some(({ sql }) => !sql)) return { error: '' };
  return trySql(context, chain.length === 1 ? (chain[0]?.sql ?? '') : inlineModels(chain, String, grammar));
}
