import { faultName, listFaults } from '../../../agent-image/pipelines/pipeline.js';
import { loadFolder, runFolder } from '../../../agent-image/pipelines/sql-folder/run-folder.js';
import { ansiName, type Relation, shortName } from '../../../agent-image/sql/names.js';
import type { WarehouseCopy } from '../warehouses/warehouse.js';
import type { Builder } from './build.js';
import type { CheckoutCopy } from './checkout.js';

export function folderBuilder(checkout: CheckoutCopy, warehouse: WarehouseCopy, path: string): Builder {
  return {
    listNames: async () => [],
    async build() {
      const folder = await loadFolder(checkout.root, path, await checkout.listFiles(), warehouse);
      const build = await warehouse.connect((connection) => runFolder(folder, connection));
      const { nodes } = build.graph;
      const findStored = await warehouse.readStoredNames?.();
      function locate(name: string, folded?: Relation) {
        if (!folded) return { reference: name };
        const relation = findStored?.(folded) ?? folded;
        const needsQuotes = shortName(relation) !== shortName(folded);
        return { relation, reference: needsQuotes ? ansiName(relation) : shortName(relation) };
      }
      return {
        tables: nodes
          .filter(({ kind }) => kind !== 'test')
          .map(({ id, name, kind, materialization = 'table', parents, relation, file, sql, script }) => ({
            id,
            name,
            kind: kind === 'source' ? kind : materialization,
            parents,
            ...locate(name, relation),
            file,
            sql: sql ?? script,
          })),
        guards: nodes
          .filter(({ kind }) => kind === 'test')
          .map(({ name, sql = '' }) => ({ name, assertion: sql })),
        testQueries: [],
        failures: listFaults(build).map((fault) => `${faultName(fault)}: ${fault.error}`),
      };
    },
    isStale: async () => false,
  };
}
