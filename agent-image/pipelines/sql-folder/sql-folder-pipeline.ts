import { parseCodeowners, readCodeowners } from '../../repo/codeowners.js';
import { BASE_REF, type Repository, type Revision } from '../../repo/repository.js';
import type { Warehouse } from '../../sandbox/warehouse.js';
import type { Pipeline } from '../pipeline.js';
import { loadFolder, runFolder, type SqlLanguage } from './run-folder.js';

export function sqlFolderPipeline(
  path: string,
  repository: Repository,
  warehouse: Warehouse,
  splitSteps?: SqlLanguage['splitSteps'],
): Pipeline {
  const language = {
    home: warehouse.home,
    dialect: warehouse.dialect,
    splitSteps,
    listViewInputs: warehouse.listViewInputs?.bind(warehouse),
  };
  async function compile(revision: Revision) {
    await repository.checkOut(revision);
    const files = [...(await repository.files(revision)).keys()];
    const folder = await loadFolder(repository.tree, path, files, language);
    const tasks = folder.graph.nodes.filter(({ task }) => task);
    if (tasks.length === 0) return folder;
    const findOwners = parseCodeowners(await readCodeowners(repository.git, BASE_REF));
    for (const task of tasks)
      task.owner = findOwners(task.file)[0] ?? findOwners(task.calls?.definitions[0]?.file)[0];
    return folder;
  }
  return {
    kind: 'sql',
    compile,
    parse: compile,
    build: async (revision, options) => runFolder(await compile(revision), warehouse, options?.only),
    close() {},
  };
}
