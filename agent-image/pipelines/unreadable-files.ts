// Files that production can read and the sandbox cannot: submodules, files in Git LFS, and SQL that is not UTF-8.
// Such a file must not count as a pipeline failure, or as a success.
import { isUtf8 } from 'node:buffer';
import { posix } from 'node:path';
import { UsageError } from '../../lib/util/errors.js';
import { isWithin } from '../../lib/util/paths.js';
import type { Job } from '../job.js';
import { codeFolders, isDbtProject, overlaps } from '../repo/project-folders.js';
import type { Repository, Revision } from '../repo/repository.js';
import { describeMissing } from '../repo/submodules.js';
import type { ParsedError } from '../sandbox/errors.js';
import type { Warehouse } from '../sandbox/warehouse.js';
import { codeTokens } from '../sql/tokens.js';
import type { Graph, Node } from './graph.js';
import { type Build, type Fault, listFaults, type Pipeline, wrapBuilds } from './pipeline.js';
import { isPipelineSqlFile } from './sql-folder/run-folder.js';

const LFS_POINTER = /^version https:\/\/git-lfs\.github\.com\/spec\/v1\r?\n(.*\r?\n)*oid sha256:/;
const MAX_POINTER_BYTES = 200;
const DBT_FILE = /\.(sql|ya?ml|csv|md|py)$/i;

interface UnreadableFile {
  path: string;
  /** Whole sentences, with the next step. */
  message: string;
  /** It may contain unknown models. */
  mayHoldCode: boolean;
  /** The nodes that use it, and all that read those. */
  nodes: Node[];
  /** Whether the missing file may explain this failure. */
  mayCause(error: string, node?: Node): boolean;
}

interface ProjectContext {
  job: Job;
  repository: Repository;
  base: Revision;
  warehouse: Pick<Warehouse, 'dialect'>;
}

/** `graph` is the revision's. */
export async function findUnreadableFiles(
  context: ProjectContext,
  revision: Revision,
  graph: Graph,
): Promise<UnreadableFile[]> {
  const { job, repository } = context;
  const { path: project } = job.spec.pipeline;
  const isDbt = await isDbtProject(repository, revision, project);
  const missing = (await repository.submodules(revision)).filter(({ isPresent }) => !isPresent);
  const pointers = await findLfsPointers(repository, revision);
  const folders =
    missing.length + pointers.length > 0 ? await codeFolders(repository, revision, project) : [];
  const isCode = (path: string) =>
    folders.some((folder) => overlaps(path, folder)) &&
    (isDbt || !isWithin(path, project) || isPipelineSqlFile(project, `${path}/any.sql`));

  function absent(path: string, message: string, names: string[], mayHoldCode: boolean): UnreadableFile {
    const mentionsFile = (text = '') => names.some((name) => text.includes(name));
    const users = graph.nodes.filter(
      (node) => node.file === path || [node.sql, node.frame, node.fingerprint].some(mentionsFile),
    );
    // A package's seed has no file.
    const seeds = graph.nodes.filter(
      ({ file, name, materialization }) =>
        !file && materialization === 'seed' && name === posix.parse(path).name,
    );
    const nodes = graph.downstream([...users, ...seeds]);
    const mayCause = (error: string, node?: Node) =>
      nodes.some(({ id }) => id === node?.id) ||
      mentionsFile(error) ||
      (mayHoldCode && isMissingObject(context, error));
    return { path, message, mayHoldCode, nodes, mayCause };
  }

  const unread: UnreadableFile[] = [];
  for (const submodule of missing) {
    const { path } = submodule;
    const message = await describeMissing(job, submodule);
    unread.push(absent(path, message, [`${posix.relative(project, path)}/`], isCode(path)));
  }
  for (const path of pointers) {
    const message = `midwatch could not read ${path}, since it is stored in Git LFS. Commit it as an ordinary file, or check what uses it by hand.`;
    const folder = posix.relative(project, posix.dirname(path));
    // As in read_csv('data/*.csv').
    const patterns = folder ? [`${folder}/*`] : [`'*${posix.extname(path)}`];
    const mayHoldCode = /\.sql$/i.test(path) && isCode(path);
    unread.push(absent(path, message, [posix.basename(path), ...patterns], mayHoldCode));
  }
  // dbt refuses such a file in production too.
  if (!isDbt) unread.push(...(await findNonUtf8Sql(context, revision, graph)));
  return unread;
}

async function findLfsPointers(repository: Repository, revision: Revision): Promise<string[]> {
  const small = [...(await repository.files(revision))].filter(([, { size }]) => size <= MAX_POINTER_BYTES);
  const paths = small.map(([path]) => path);
  const contents = await repository.bytes(revision, paths);
  return [...contents].flatMap(([path, bytes]) => (LFS_POINTER.test(bytes.toString()) ? [path] : []));
}

/** Bytes that are not UTF-8 do no harm in a comment. Elsewhere, what runs is not what was written. */
async function findNonUtf8Sql(
  context: ProjectContext,
  revision: Revision,
  graph: Graph,
): Promise<UnreadableFile[]> {
  const { job, repository, warehouse } = context;
  const files = [...(await repository.files(revision)).keys()];
  const scripts = files.filter((file) => isPipelineSqlFile(job.spec.pipeline.path, file));
  return [...(await repository.bytes(revision, scripts))].flatMap(([path, bytes]): UnreadableFile[] => {
    const message = `midwatch could not read ${path}, since it is not UTF-8. Save it as UTF-8, and commit it.`;
    const lacksObject = (error: string) => isMissingObject(context, error);
    if (bytes.includes(0)) return [{ path, message, mayHoldCode: true, nodes: [], mayCause: lacksObject }];
    if (
      isUtf8(bytes) ||
      !codeTokens(bytes.toString(), warehouse.dialect.grammar).some(({ text }) => text.includes('\uFFFD'))
    )
      return [];
    const nodes = graph.downstream(graph.nodes.filter(({ file }) => file === path));
    // A name in plain ASCII was read as it was written.
    const lacksPlainName = (error: ParsedError) =>
      (error.is('missing_table') || error.missingColumn !== undefined) && /^[ -~]*$/.test(error.summary);
    const mayCause = (error: string, node?: Node) =>
      nodes.some(({ id }) => id === node?.id) && !lacksPlainName(warehouse.dialect.parseError(error));
    return [{ path, message, mayHoldCode: false, nodes, mayCause }];
  });
}

/** A table, a function or a type that unread SQL might have created. */
function isMissingObject({ warehouse }: ProjectContext, error: string): boolean {
  return warehouse.dialect.parseError(error).is('missing_table', 'missing_object');
}

/** Marks a node as skipped when it may have failed only because a file is unreadable. */
export function withUnreadableFiles(pipeline: Pipeline, context: ProjectContext): Pipeline {
  /** Nodes that really fail at the base commit. A later, different failure does not count as a fix. */
  const broken = new Set<string>();

  async function markUnreadable(run: () => Promise<Build>, revision: Revision): Promise<Build> {
    const build = await run();
    const faults = listFaults(build);
    if (faults.length === 0) return build;
    const unread = await findUnreadableFiles(context, revision, build.graph);
    for (const { node, error } of faults) {
      const cause = unread.find((each) => each.mayCause(error, node));
      if (cause && !node) throw new UsageError(`${cause.message} Without it, nothing could be built.`);
      if (!node) continue;
      if (!cause && revision === context.base) broken.add(node.id);
      if (cause && broken.has(node.id))
        build.results.set(node.id, { status: 'fail', message: `${cause.message}\n${error}` });
      else if (cause) build.results.set(node.id, { status: 'skipped', message: cause.message });
    }
    if (/'utf-8' codec can't decode/.test(build.fatal?.error ?? ''))
      build.fatal = (await findUndecodable(context, revision)) ?? build.fatal;
    return build;
  }
  return { ...wrapBuilds(pipeline, markUnreadable), parse: pipeline.parse };
}

/** dbt does not say which file it could not decode. */
async function findUndecodable(
  { job, repository }: ProjectContext,
  revision: Revision,
): Promise<Fault | undefined> {
  const folders = await codeFolders(repository, revision, job.spec.pipeline.path);
  const candidates = [...(await repository.files(revision)).keys()].filter(
    (file) => DBT_FILE.test(file) && folders.some((folder) => isWithin(file, folder)),
  );
  const contents = await repository.bytes(revision, candidates);
  const files = [...contents].flatMap(([file, bytes]) => (isUtf8(bytes) ? [] : [file]));
  const error = `dbt can only read UTF-8 files. Save ${files.join(', ')} as UTF-8, and commit that.`;
  return files.length > 0 ? { file: files[0], error } : undefined;
}

/**
 * The files that the base build lacked, as evidence to report with `fault`. Throws when the run cannot continue:
 * nothing fails here, or the node that failed in production could not run.
 */
export async function describeUnreadableFiles(
  workspace: ProjectContext,
  { graph, results }: Build,
  fault: Fault | undefined,
): Promise<string[]> {
  const reported = new Set([...results.values()].map(({ message }) => message));
  const unread = (await findUnreadableFiles(workspace, workspace.base, graph)).filter(
    ({ mayHoldCode, nodes, message }) => mayHoldCode || nodes.length > 0 || reported.has(message),
  );
  const failed = graph.find(workspace.job.spec.failure.node ?? '');
  const isStopped = graph
    .upstream(failed ? [failed] : [])
    .some(({ id }) => unread.some(({ message }) => message === results.get(id)?.message));
  const messages = unread.map(({ message }) => message);
  if (messages.length > 0 && (!fault || isStopped))
    throw new UsageError(
      `${messages.join(' ')} Until then, midwatch cannot tell whether the pipeline fails.`,
    );
  return messages;
}
