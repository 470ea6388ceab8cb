// Files that production can read and the sandbox cannot: submodules, files in Git LFS, and SQL that is not UTF-8.
import { isUtf8 } from 'node:buffer';
import { posix } from 'node:path';
import { isWithin } from '../../lib/util/paths.js';
import type { Job } from '../job.js';
import { codeFolders, isDbtProject, overlaps } from '../repo/project-folders.js';
import type { Repository, Revision } from '../repo/repository.js';
import { describeMissing } from '../repo/submodules.js';
import type { ParsedError } from '../sandbox/errors.js';
import type { Warehouse } from '../sandbox/warehouse.js';
import { codeTokens } from '../sql/tokens.js';
import type { Graph, Node } from './graph.js';
import { isPipelineSqlFile } from './sql-folder/run-folder.js';

const LFS_POINTER = /^version https:\/\/git-lfs\.github\.com\/spec\/v1\r?\n(.*\r?\n)*oid sha256:/;
const MAX_POINTER_BYTES = 200;

export interface UnreadableFile {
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

export interface ProjectContext {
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
    unread.push(
      absent(path, message, [posix.basename(path), ...patterns], /\.sql$/i.test(path) && isCode(path)),
    );
  }
  // dbt refuses such a file in production too.
  if (!isDbt) unread.push(...(await findNonUtf8Sql(context, revision, graph)));
  return unread;
}

async function findLfsPointers(repository: Repository, revision: Revision): Promise<string[]> {
  const small = [...(await repository.files(revision))].filter(([, { size }]) => size <= MAX_POINTER_BYTES);
  const contents = await repository.bytes(
    revision,
    small.map(([path]) => path),
  );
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
    if (bytes.includes(0))
      return [
        { path, message, mayHoldCode: true, nodes: [], mayCause: (error) => isMissingObject(context, error) },
      ];
    if (isUtf8(bytes) || !codeTokens(bytes.toString()).some(({ text }) => text.includes('\uFFFD'))) return [];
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
