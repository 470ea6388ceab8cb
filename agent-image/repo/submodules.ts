// Brings submodules' commits into the Job's repository. .gitmodules is untrusted, so `git submodule` never runs.
import { existsSync } from 'node:fs';
import { copyFile, mkdtemp, readFile, writeFile } from 'node:fs/promises';
import { isAbsolute, join, posix } from 'node:path';
import { z } from 'zod';
import { errorMessage, UsageError } from '../../lib/util/errors.js';
import { FullDisk } from '../../lib/util/full-disk.js';
import { gitCredentials, openGit } from '../../lib/util/git.js';
import { isWithin } from '../../lib/util/paths.js';
import { redact } from '../../lib/util/secrets.js';
import { clip } from '../../lib/util/text.js';
import { handover, type Job } from '../job.js';
import { codeFolders, isDbtProject, overlaps } from './project-folders.js';
import { remoteGitIn } from './remote-git.js';
import { HISTORY_DEPTH, pathspec, Repository, type Revision, type Submodule } from './repository.js';

const INITIALISE = 'Run `git submodule update --init --recursive` in the checkout.';
const SCP_LIKE = /^(?:\w[\w.-]*@)?(\w[\w.-]+):(?!:|\/\/)(.*)$/;
const NETWORK = /^(https?|ssh|git):\/\/[\w[]\S*$/;
const reasonsSchema = z.record(z.string(), z.string());
const reasonsFile = (job: Job) => join(handover(job.workDir).gitDir, 'missing-submodules.json');

/** Where a repository is: its checkout and git folders on this machine, and its address if it may be fetched. */
interface Origin {
  checkout?: string;
  gitDirs: string[];
  url?: string;
}

/** The address that the repository itself was fetched from, with the git host's token if there is one. */
interface Remote {
  url: string;
  token?: string;
}

/**
 * Fetches the submodules that the pipeline may use, at the commits that these revisions pin. It throws if one is
 * missing that the pipeline certainly needs.
 */
export async function fetchSubmodules(job: Job, revisions: Revision[], remote?: Remote): Promise<void> {
  const { repo, path: project } = job.spec.pipeline;
  const reasons = new Map<string, string>();
  for (const revision of revisions) {
    let repository = new Repository(job);
    if ((await repository.submodules(revision)).length === 0) continue;
    const checkout = isAbsolute(repo) ? repo : undefined;
    const origins = new Map<string, Origin>([
      ['.', { checkout, gitDirs: await findGitDirs(checkout), url: remote?.url }],
    ]);
    // Each one can add more: a submodule of its own, or a dbt package that names another.
    for (;;) {
      const all = await findWanted(repository, revision, project);
      const wanted = all.filter(({ path }) => !origins.has(path));
      if (wanted.length === 0) break;
      for (const submodule of wanted) {
        const parent = origins.get(submodule.parent) ?? { gitDirs: [] };
        const origin = await findOrigin(job, repository, revision, submodule, parent, remote?.token);
        origins.set(submodule.path, origin);
        const reason = submodule.isPresent ? undefined : await fetchCommit(job, submodule, origin, remote);
        if (reason) reasons.set(submodule.path, reason);
      }
      repository = new Repository(job);
    }
    await writeFile(reasonsFile(job), JSON.stringify(Object.fromEntries(reasons)));
    await requireNeeded(job, repository, revision);
  }
}

/** Says that a submodule is missing, why, and what to do. */
export async function describeMissing(job: Job, { path, commit }: Submodule): Promise<string> {
  const reasons = reasonsSchema.parse(JSON.parse(await readFile(reasonsFile(job), 'utf8').catch(() => '{}')));
  const reason = reasons[path] ?? "It was not fetched, since the pipeline's files do not name it.";
  return `midwatch could not read the submodule ${path} at ${commit.slice(0, 7)}. ${reason}`;
}

/** The submodules that are in the project, hold some of its code, or are named in one of its files. */
async function findWanted(repository: Repository, revision: Revision, project: string): Promise<Submodule[]> {
  const folders = [project, ...(await codeFolders(repository, revision, project))];
  const tree = await repository.withSubmodules(revision);
  const isNamed = (path: string) =>
    repository.git('grep', '-lIF', '-e', posix.relative(project, path), tree, '--', pathspec(project)).then(
      () => true,
      () => false,
    );
  const wanted: Submodule[] = [];
  for (const submodule of await repository.submodules(revision)) {
    if (folders.some((folder) => overlaps(submodule.path, folder)) || (await isNamed(submodule.path)))
      wanted.push(submodule);
  }
  return wanted;
}

/** dbt declares which folders it reads. Whether a SQL folder's missing submodule holds SQL is unknown. */
async function requireNeeded(job: Job, repository: Repository, revision: Revision): Promise<void> {
  const { path: project } = job.spec.pipeline;
  const isDbt = await isDbtProject(repository, revision, project);
  const folders = isDbt ? await codeFolders(repository, revision, project) : [];
  const needed = (await repository.submodules(revision)).find(
    ({ path, isPresent }) =>
      !isPresent && (isWithin(project, path) || folders.some((folder) => overlaps(path, folder))),
  );
  if (needed)
    throw new UsageError(
      `${await describeMissing(job, needed)} The project's code is in it, so nothing was checked.`,
    );
}

async function findOrigin(
  job: Job,
  repository: Repository,
  revision: Revision,
  { path, parent: folder }: Submodule,
  parent: Origin,
  token: string | undefined,
): Promise<Origin & { isRefused: boolean }> {
  const inner = posix.relative(folder, path);
  const { name, url: given } = await readDeclaration(repository, revision, folder, inner);
  const checkout = parent.checkout && join(parent.checkout, inner);
  // It stays there after `git submodule deinit`, and while the checkout is on a branch without it.
  const stored = name.split('/').includes('..')
    ? []
    : parent.gitDirs.map((dir) => join(dir, 'modules', name));
  const gitHost = token && job.spec.github?.git_url;
  const url = parent.url && given ? submoduleUrl(given, parent.url, gitHost) : undefined;
  const gitDirs = [...new Set([...(await findGitDirs(checkout)), ...stored])];
  return { checkout, gitDirs, url, isRefused: !url && !parent.checkout };
}

/** The entry in the .gitmodules of `folder` for the submodule at `inner`. */
async function readDeclaration(repository: Repository, revision: Revision, folder: string, inner: string) {
  const file = (await repository.files(revision)).get(posix.join(folder, '.gitmodules'));
  const listing = file
    ? await repository.git('config', '-z', '--no-includes', `--blob=${file.blob}`, '--list').catch(() => '')
    : '';
  const entries = [...listing.matchAll(/(?<=^|\0)submodule\.([^\n\0]+)\.(path|url)\n([^\0]*)/g)];
  const name = entries.findLast(([, , key, value]) => key === 'path' && value === inner)?.[1] ?? inner;
  return { name, url: entries.findLast(([, other, key]) => other === name && key === 'url')?.[3] };
}

/** A checkout's git folder and, in a linked worktree, the main one. None for a folder that is no checkout's root. */
async function findGitDirs(checkout: string | undefined): Promise<string[]> {
  if (!checkout) return [];
  const options = [`--git-dir=${join(checkout, '.git')}`, 'rev-parse', '--path-format=absolute'];
  const listing = await openGit('/')(...options, '--git-dir', '--git-common-dir').catch(() => '');
  return listing.split('\n').filter(Boolean);
}

/** Why the commit could not be fetched, with the next step. `undefined` once it is here. */
async function fetchCommit(
  job: Job,
  { commit }: Submodule,
  { gitDirs, url, isRefused }: Origin & { isRefused: boolean },
  remote: Remote | undefined,
): Promise<string | undefined> {
  const { github } = job.spec;
  const env = github && gitCredentials(github.git_url, remote?.token);
  const git = remoteGitIn(handover(job.workDir).gitDir, { env, signal: job.signal });
  let failure = '';
  for (const place of [...gitDirs.filter((dir) => existsSync(join(dir, 'objects'))), ...(url ? [url] : [])]) {
    const source = place === url ? url : await createReader(place, job.workDir);
    try {
      const options = ['--no-tags', '--no-recurse-submodules', `--depth=${HISTORY_DEPTH}`];
      await git('fetch', ...options, '--', source, `${commit}:refs/midwatch/submodules/${commit}`);
      return undefined;
    } catch (error) {
      job.signal.throwIfAborted();
      if (error instanceof FullDisk) throw error;
      failure = clip(redact(errorMessage(error)).split('\n')[0] ?? '', 300);
    }
  }
  if (url)
    return `Fetching it failed (${failure}). Check that the commit is pushed, and that midwatch may read that repository.`;
  return isRefused
    ? 'Its address in .gitmodules is missing, or is not one that midwatch fetches. Give it an HTTPS, SSH or relative one.'
    : `The checkout does not have that commit. ${INITIALISE}`;
}

/**
 * A new repository in `scratch` that reads the objects of `gitDir`, to fetch from. git refuses to serve a submodule's
 * own repository once its working folder is gone, as after `git rm`.
 */
async function createReader(gitDir: string, scratch: string): Promise<string> {
  const reader = await mkdtemp(join(scratch, 'reader-'));
  await openGit(reader)('init', '--bare');
  await writeFile(join(reader, 'objects/info/alternates'), `${join(gitDir, 'objects')}\n`);
  if (existsSync(join(gitDir, 'shallow'))) await copyFile(join(gitDir, 'shallow'), join(reader, 'shallow'));
  return reader;
}

/**
 * Where to fetch a submodule that .gitmodules gives as `url`, in the repository at `parent`. `undefined` when that is a
 * path or a command, which a repository must not choose. A token works only over HTTP, so SSH addresses on the `gitHost`
 * that it is for become HTTP ones.
 */
export function submoduleUrl(url: string, parent: string, gitHost?: string): string | undefined {
  if (/^\.\.?\//.test(url)) return relativeTo(parent, url);
  const [, host, path = ''] = SCP_LIKE.exec(url) ?? [];
  const address = host ? `ssh://${host}/${path.replace(/^\//, '')}` : url;
  const parsed = NETWORK.test(address) && URL.parse(address);
  if (!parsed || parsed.hostname.startsWith('-')) return undefined;
  if (!gitHost || parsed.protocol !== 'ssh:' || parsed.hostname !== new URL(gitHost).hostname) return url;
  // The git host may be served under a path, which comes before OWNER/REPO.
  return relativeTo(gitHost, `../..${parsed.pathname}`);
}

/** As in git, the parent's own name counts as a folder. Unlike in git, the host cannot change. */
function relativeTo(parent: string, url: string): string {
  const [, start = '', path = parent] = /^(\w+:\/\/[^/]*|[^/]+:)(.*)$/.exec(parent) ?? [];
  return start + posix.join(path || '/', url);
}
