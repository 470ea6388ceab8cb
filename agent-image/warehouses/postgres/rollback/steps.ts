// The rollback notes for PostgreSQL.
import type { RollbackStep } from '../../../../lib/contracts/proof.js';
import { TemporaryError } from '../../../../lib/util/errors.js';
import { shellQuote } from '../../../../lib/util/text.js';
import { formatNames, OVER_BUDGET, REHEARSAL_FAILED } from '../../../proof/rollback-steps.js';
import { formatFileRuns, snapshotSchema, snapshotSteps } from '../../../proof/snapshot-steps.js';
import { type KeptSide, SqlError } from '../../../sandbox/warehouse.js';
import { type Relation, shortName } from '../../../sql/names.js';
import type { Rewrite, Rollback, RollbackContext } from '../../../workspace.js';
import { listCascade } from '../catalog/cascades.js';
import { type LocalName, localName } from '../catalog-sql.js';
import { Inventory } from '../copy/inventory.js';
import type { OpenedWarehouse } from '../open-warehouse.js';
import { type Details, readDetails } from './details.js';
import { isDerived, isTable, planRestore, type RestorePlan } from './plan.js';
import { type Rehearsal, rehearse } from './rehearse.js';
import { RollbackScripts } from './scripts.js';

const MAX_NAMED = 8;
const listNames = (objects: LocalName[]) => formatNames([...new Set(objects.map(shortName))], MAX_NAMED);

/** `searchPath` is the pipeline's own, if it has one. */
export function postgresRollback(opened: OpenedWarehouse, searchPath?: string): Rollback {
  const setPath = searchPath ? ` -c ${shellQuote(`set search_path = ${searchPath}`)}` : '';
  let standIn: KeptSide | undefined;
  return {
    restores: 'snapshot',
    useStandIn: (side) => void (standIn = side),
    restoreSteps: async (context, rewrites) =>
      restoreSteps(standIn ? await asProduction(opened, standIn) : opened, context, rewrites),
    recomputeSteps: ({ path }, stale, text) => [
      {
        text: `${text} Set WAREHOUSE to the database's URL, with the pipeline's own role.`,
        command: formatFileRuns(`psql -X -v ON_ERROR_STOP=1 -d "\${WAREHOUSE:?}"${setPath} -f`, path, stale),
      },
    ],
    beforeFullRefresh: (tables) => beforeFullRefresh(opened, tables),
  };
}

type Source = Pick<OpenedWarehouse, 'warehouse' | 'inventory'> & {
  production: Pick<OpenedWarehouse['production'], 'read'>;
};

async function asProduction({ warehouse }: OpenedWarehouse, side: KeptSide): Promise<Source> {
  const inventory = await warehouse.inspect(side, (client) => Inventory.read(client));
  return { warehouse, inventory, production: { read: (_, work) => warehouse.inspect(side, work) } };
}

function beforeFullRefresh({ inventory }: OpenedWarehouse, tables: Relation[]): string {
  const dropped = listNames(tables.flatMap((table) => listCascade(inventory, table)));
  return (
    dropped &&
    `A full refresh drops ${dropped} by CASCADE: first save the definitions of those that this command does not build again.`
  );
}

async function restoreSteps(
  { warehouse, inventory, production }: Source,
  { runId, canRehearse }: RollbackContext,
  rewrites: Rewrite[],
): Promise<RollbackStep[]> {
  const plan = await planRestore(warehouse, inventory, rewrites);
  const details = await production
    .read('the rewritten tables', (client) => readDetails(client, plan))
    .catch((error: unknown) => {
      if (error instanceof SqlError || error instanceof TemporaryError) return undefined;
      throw error;
    });
  if (details?.length !== new Set([...plan.recreated, ...plan.filled]).size) {
    const text = `Before merging, back up ${listNames(rewrites.map(({ now }) => now))} with pg_dump. There is no restore script, because production's definitions were locked or changing.`;
    return [{ text, purpose: 'prepare' }];
  }
  const rewritten = rewrites.flatMap(({ now }) => inventory.findRelation(now) ?? []);
  const scripts = new RollbackScripts(plan, details, snapshotSchema(runId), rewritten);
  const rehearsal = canRehearse ? await rehearse(warehouse, plan, scripts, rewrites) : undefined;
  return snapshotSteps(rewrites, {
    snapshot: scripts.snapshot(),
    needs: 'It needs CREATE on the database.',
    restore: scripts.restore(),
    notes: [
      describeAddedViews(plan, rewrites),
      ...describeRestore(plan, details, scripts),
      describeRehearsal(plan, rehearsal),
    ],
    hasFailedRehearsal: rehearsal?.passed === false && !rehearsal.limit,
  });
}

function describeAddedViews({ added }: RestorePlan, rewrites: Rewrite[]): string {
  const views = listNames(
    added.filter((view) => !rewrites.some(({ now }) => localName(now) === localName(view))),
  );
  return views && `It drops ${views} too, which only the change's build has.`;
}

function describeRestore(
  { recreated }: RestorePlan,
  details: Details[],
  { foreignKeys, publications }: RollbackScripts,
) {
  const again = listNames(recreated.filter((each) => isTable(each) || isDerived(each)));
  const refreshed = listNames(recreated.filter(({ kind }) => kind === 'materialized'));
  const owners = [...new Set([...details, ...foreignKeys, ...publications].map(({ owner }) => owner))];
  return [
    again &&
      `It recreates ${again}, with today's owners and grants, but without comments or storage settings.`,
    refreshed &&
      `It refreshes ${refreshed} from the inputs: a materialized view cannot get its old rows back.`,
    foreignKeys.length > 0 &&
      `It fails, and changes nothing, if ${listNames(foreignKeys)} by then refers to a row that the snapshot lacks.`,
    owners.length > 0 &&
      `Run it as ${owners.length > 1 ? 'a member of the roles ' : ''}${formatNames(owners)}.`,
  ].filter((note) => typeof note === 'string');
}

function describeRehearsal({ filled }: RestorePlan, rehearsal: Rehearsal | undefined): string {
  if (!rehearsal) return OVER_BUDGET;
  if (!rehearsal.passed)
    return rehearsal.limit ? `Not rehearsed: ${rehearsal.limit}` : `${REHEARSAL_FAILED}.`;
  const result = filled.length > 0 ? 'rows and definitions' : 'definitions';
  return `Rehearsed in the sandbox, on the change's build: it reproduced production's ${result}. Privileges and locks were not rehearsed.`;
}
