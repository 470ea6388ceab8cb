// Accounts for the whole change. Whatever the comparison of models does not show is measured here, or shown to have no
// effect, or reported as not checked.
import { posix } from 'node:path';
import { isWithin } from '../../../lib/util/paths.js';
import type { Build } from '../../pipelines/pipeline.js';
import { parseProject } from '../../repo/dbt-project.js';
import { codeFolders, localPackages, overlaps } from '../../repo/project-folders.js';
import type { Fact, MeasuredChange } from '../evidence.js';
import { branchFacts } from './branches.js';
import type { Builds, Change, ChangedFile } from './change.js';
import { definitionFacts } from './definitions.js';
import { fileFacts } from './files.js';
import { objectFacts } from './objects.js';
import { semanticFacts } from './semantics.js';
import { settingFacts } from './settings.js';
import { statementFacts } from './statements.js';
import { unwrittenFacts } from './unwritten.js';

const MAX_TEXT_BYTES = 2_000_000;

/** `measured.facts` are not repeated. With `builds`, the sandbox must hold the candidate. */
export async function coverageFacts(
  measured: MeasuredChange,
  before: Build,
  after: Build,
  builds?: Builds,
): Promise<Fact[]> {
  const { workspace, revision, effects } = measured;
  const change: Change = {
    workspace,
    revision,
    files: await readChangedFiles(measured),
    ...(await locateCode(measured)),
    before: { ...before, graph: before.graph.nodes.length > 0 ? measured.before.graph : before.graph },
    after: { ...after, graph: measured.after.graph },
    compared: new Set(effects.filter((effect) => effect.change.rows).map(({ node }) => node.id)),
    builds,
  };
  const unwritten = unwrittenFacts(change);
  const objects = await objectFacts(change);
  const facts = [...unwritten, ...objects.facts];
  facts.push(
    ...(await statementFacts(change, objects, [...measured.facts, ...facts])),
    ...settingFacts(change, measured.facts),
    ...semanticFacts(change),
    ...definitionFacts(change, objects),
    ...(await branchFacts(change)),
  );
  return [...facts, ...fileFacts(change, [...measured.facts, ...facts])];
}

async function locateCode({ workspace, revision }: MeasuredChange) {
  const { repository, base, job } = workspace;
  const project = posix.normalize(job.spec.pipeline.path).replace(/\/$/, '');
  const code: string[] = [];
  const included: string[] = [];
  for (const each of [base, revision]) {
    const folders = await codeFolders(repository, each, project);
    const links = [...(await repository.links(each))].filter(([link]) =>
      folders.some((folder) => overlaps(link, folder)),
    );
    const { packages } = parseProject(await repository.read(each, posix.join(project, 'dbt_project.yml')));
    const local = await localPackages(repository, each, project);
    code.push(...folders);
    included.push(
      posix.join(project, packages),
      ...local.map(({ folder }) => folder),
      ...links.map(([, target]) => target),
    );
  }
  const isIn = (folders: string[]) => (path: string) => folders.some((folder) => isWithin(path, folder));
  return { project, isCodeFile: isIn(code), isIncludedFile: isIn(included) };
}

async function readChangedFiles({ workspace, revision }: MeasuredChange): Promise<ChangedFile[]> {
  const { repository, base } = workspace;
  async function read(from: string, path: string): Promise<string | undefined> {
    const entry = (await repository.files(from)).get(path);
    if (!entry) return undefined;
    const isRead = entry.size <= MAX_TEXT_BYTES && /\.(sql|ya?ml|json|py|jinja2?|j2)$/i.test(path);
    return (isRead && (await repository.read(from, path))) || '';
  }
  const files: ChangedFile[] = [];
  for (const path of await repository.changedFiles(base, revision))
    files.push({ path, before: await read(base, path), after: await read(revision, path) });
  return files;
}
