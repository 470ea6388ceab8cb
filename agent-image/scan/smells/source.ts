import { readdir, readFile, stat } from 'node:fs/promises';
import { join, posix } from 'node:path';
import { isSecretFile, type Repository, type Revision } from '../../repo/repository.js';
import type { ProjectFiles } from './findings.js';
import { MAX_CHARACTERS } from './syntax/parse.js';

const EXTENSIONS = ['sql', 'yml', 'yaml'];
/** No UTF-16 unit takes more than three bytes. */
const MAX_BYTES = 3 * MAX_CHARACTERS;
/** Placeholder for a file that is too large to read, so that it is reported as too large. */
const OVERSIZED = ' '.repeat(MAX_CHARACTERS + 1);
const SKIPPED_FOLDER = /^(\..*|node_modules|dbt_(internal_)?packages|dbt_modules|site-packages)$/;

const isWanted = (path: string) =>
  EXTENSIONS.includes(posix.extname(path).slice(1).toLowerCase()) && !isSecretFile(path);

/** The project at `path` in this revision, without symlinks or secret files. */
export async function readProjectAt(
  repository: Pick<Repository, 'git' | 'files'>,
  revision: Revision,
  path: string,
): Promise<ProjectFiles> {
  const prefix = posix.join(path, '/').replace(/^\.?\//, '');
  const listed = [...(await repository.files(revision))].filter(([file]) => file.startsWith(prefix));
  const wanted = listed.filter(([file, { mode }]) => isWanted(file) && mode.startsWith('100'));
  const skipped = listed.filter(
    ([file, { size }]) => isSecretFile(file) || (isWanted(file) && size > MAX_BYTES),
  );
  const pathspecs = [
    ...EXTENSIONS.map(
      (extension) => `:(top,glob,icase)${prefix.replace(/[*?[\\]/g, '\\$&')}**/*.${extension}`,
    ),
    ...skipped.map(([file]) => `:(top,exclude,literal)${file}`),
  ];
  // Every line matches the empty pattern. With no line at all, git would exit with 1.
  const hasLines = wanted.some(([, { size }]) => size > 0 && size <= MAX_BYTES);
  const options = ['-z', '--text', '--full-name', '--no-line-number', '--no-column', '--no-color', '-e', ''];
  const output = hasLines ? await repository.git('grep', ...options, revision, '--', ...pathspecs) : '';
  const lines = new Map(wanted.map(([file]): [string, string[]] => [`${revision}:${file}`, []]));
  for (const [, name = '', line = ''] of output.matchAll(/([^\0]+)\0([^\n]*)\n/g))
    lines.get(name)?.push(line);
  const files = wanted.map(([file, { size }]): [string, string] => {
    const text = lines.get(`${revision}:${file}`)?.join('\n') ?? '';
    if (size > MAX_BYTES) return [file, OVERSIZED];
    // Git adds a newline to every line, so only the size shows whether the file ends with one.
    return [file, Buffer.byteLength(text) < size ? `${text}\n` : text];
  });
  return { path, files: new Map(files) };
}

/** Each dbt project in a working tree, and the SQL outside them as one folder. Paths are from `dir`. */
export async function readProjects(dir: string): Promise<ProjectFiles[]> {
  const loose: ProjectFiles = { path: '.', files: new Map() };
  const sources = [loose];
  async function visit(folder: string, outer: ProjectFiles): Promise<void> {
    const entries = await readdir(join(dir, folder), { withFileTypes: true });
    const isProject = entries.some((entry) => entry.isFile() && entry.name === 'dbt_project.yml');
    const source = isProject ? { path: folder, files: new Map<string, string>() } : outer;
    if (isProject) sources.push(source);
    for (const entry of entries) {
      const file = posix.join(folder, entry.name);
      const isBuilt = isProject && entry.name === 'target';
      if (entry.isDirectory() && !SKIPPED_FOLDER.test(entry.name) && !isBuilt) await visit(file, source);
      else if (entry.isFile() && isWanted(file)) source.files.set(file, await readText(join(dir, file)));
    }
  }
  await visit('.', loose);
  return sources.filter(({ files }) => [...files.keys()].some((file) => /\.sql$/i.test(file)));
}

async function readText(file: string): Promise<string> {
  return (await stat(file)).size > MAX_BYTES ? OVERSIZED : readFile(file, 'utf8');
}
