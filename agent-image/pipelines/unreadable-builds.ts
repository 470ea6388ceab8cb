// Keeps a file that midwatch could not read from counting as a pipeline failure, or as a success.
import { isUtf8 } from 'node:buffer';
import { UsageError } from '../../lib/util/errors.js';
import { isWithin } from '../../lib/util/paths.js';
import { codeFolders } from '../repo/project-folders.js';
import type { Revision } from '../repo/repository.js';
import { type Build, type Fault, listFaults, type Pipeline } from './pipeline.js';
import { findUnreadableFiles, type ProjectContext } from './unreadable-files.js';

const DBT_FILE = /\.(sql|ya?ml|csv|md|py)$/i;

/** Marks a node as skipped when it may have failed only because a file is unreadable. */
export function withUnreadableFiles(pipeline: Pipeline, context: ProjectContext): Pipeline {
  /** Nodes that really fail at the base commit. A later, different failure does not count as a fix. */
  const broken = new Set<string>();

  async function markUnreadable(revision: Revision, build: Build): Promise<Build> {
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
  return {
    ...pipeline,
    build: async (revision, options) => markUnreadable(revision, await pipeline.build(revision, options)),
    compile: async (revision, only) => markUnreadable(revision, await pipeline.compile(revision, only)),
  };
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
