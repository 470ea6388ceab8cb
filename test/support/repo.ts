import { execFileSync } from 'node:child_process';
import { mkdirSync, mkdtempSync, realpathSync, rmSync, writeFileSync } from 'node:fs';
import { devNull, tmpdir } from 'node:os';
import { dirname, join } from 'node:path';

/** Contents by relative path. `null` deletes the file. */
export type Files = Record<string, string | Uint8Array | null>;

export interface Repo {
  dir: string;
  /** Returns git's output, trimmed. */
  git: (...args: string[]) => string;
  write: (files: Files) => void;
  /** Writes the files, commits everything and returns the commit. */
  commit: (files: Files, message?: string) => string;
}

/** A new folder that is deleted when the test run ends. */
export function tempDir(files: Files = {}): string {
  const dir = realpathSync(mkdtempSync(join(process.env.TEST_TEMP_ROOT ?? tmpdir(), 'test-')));
  writeFiles(dir, files);
  return dir;
}

export function writeFiles(dir: string, files: Files): void {
  for (const [path, content] of Object.entries(files)) {
    const file = join(dir, path);
    mkdirSync(dirname(file), { recursive: true });
    if (content === null) rmSync(file);
    else writeFileSync(file, content);
  }
}

/** Commits `inner` as a submodule at `path`, with those that it holds checked out. */
export function addSubmodule(repo: Repo, inner: Repo, path: string, url?: string): void {
  const submodule = ['-c', 'protocol.file.allow=always', 'submodule'];
  repo.git(...submodule, 'add', inner.dir, path);
  repo.git('-C', path, ...submodule, 'update', '--init', '--recursive');
  if (url) repo.git('config', '--file=.gitmodules', `submodule.${path}.url`, url);
  repo.commit({}, `Add ${path}`);
}

/** Commits the files in the submodule at `path`, and moves its pin there. */
export function movePin(repo: Repo, path: string, files: Files): void {
  writeFiles(join(repo.dir, path), files);
  repo.git('-C', path, 'add', '--all');
  repo.git('-C', path, 'commit', '--message', 'Change the submodule');
  repo.commit({}, `Update ${path}`);
}

/** A checkout on `main`, in a folder called `name`, with the files in its first commit. */
export function tempRepo(files: Files, name = 'project'): Repo {
  const dir = join(tempDir(), name);
  mkdirSync(dir);
  const identity = ['-c', 'user.name=Ada Tester', '-c', 'user.email=ada@example.com'];
  const env = { ...process.env, GIT_CONFIG_GLOBAL: devNull };
  const git: Repo['git'] = (...args) =>
    execFileSync('git', [...identity, ...args], { cwd: dir, env, encoding: 'utf8', stdio: 'pipe' }).trim();
  const commit: Repo['commit'] = (changes, message = 'Change the project') => {
    writeFiles(dir, changes);
    git('add', '--all');
    git('commit', '--allow-empty', '--message', message);
    return git('rev-parse', 'HEAD');
  };
  git('init', '--initial-branch=main');
  commit(files, 'Start the project');
  return { dir, git, commit, write: (changes) => writeFiles(dir, changes) };
}
