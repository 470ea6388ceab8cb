import type { Warehouse } from '../../warehouse/warehouse.js';
import type { Repository, Revision } from '../../workspace/repository.js';
import type { Pipeline } from '../pipeline.js';
import { loadFolder, runFolder } from './run-folder.js';

export function sqlFolderPipeline(path: string, repository: Repository, warehouse: Warehouse): Pipeline {
  async function compile(revision: Revision) {
    await repository.checkOut(revision);
    return loadFolder(repository.tree, path, [...(await repository.files(revision)).keys()], warehouse.home);
  }
  return {
    kind: 'sql',
    compile,
    build: async (revision, options) => runFolder(await compile(revision), warehouse, options?.only),
    close() {},
  };
}
