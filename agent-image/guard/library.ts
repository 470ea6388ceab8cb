import type { Git } from '../../lib/util/git.js';
import { INTERNALS, isDbtName } from './dbt-names.js';
import type { ProjectMacros } from './jinja-expressions.js';

const PACKAGE_FILES = ['dbt_project.yml', 'packages.yml', 'dependencies.yml', 'package-lock.yml'];
/** A package's namespace: the project's name, or the last part of the package's name, URL or path. */
const PACKAGE = /^(?:name|[\s-]*(?:package|git|local)|[\s-]{1,4}name):\s*["']?(?:\S*\/)?([\w-]+)/;

/** The macros and packages of the dbt project under `prefix`, read from git since nothing is installed. */
export async function loadProjectMacros(
  git: Git,
  base: string,
  prefix: string,
  patchMacros: string[],
): Promise<ProjectMacros> {
  const grep = (pattern: string, files: string[]) =>
    git('grep', '-h', '-I', '-E', pattern, base, '--', ...files.map((file) => `:(top,icase)${prefix}${file}`))
      // git fails when nothing matches. An empty library only makes the rules stricter.
      .catch(() => '');
  const [definitions, declarations] = await Promise.all([
    grep('[{]%[-+]?[[:space:]]*(macro|test)[[:space:]]', ['*.sql']),
    grep('(name|package|git|local):', PACKAGE_FILES),
  ]);
  const macros = [...definitions.matchAll(/\{%[-+]?\s*(macro|test)\s+(\w+)/g)].map(([, kind, name = '']) =>
    kind === 'test' ? `test_${name}` : name,
  );
  const packages = declarations
    .split('\n')
    .flatMap((line) => PACKAGE.exec(line)?.[1]?.replaceAll('-', '_') ?? []);
  return {
    // A new macro that takes one of dbt's names is rejected, so it is not callable either.
    macros: new Set([...macros, ...patchMacros.filter((name) => !isDbtName(name))]),
    packages: new Set(packages.filter((name) => !INTERNALS.has(name))),
  };
}
