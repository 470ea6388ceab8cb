import { accessSchema } from '../../../../lib/warehouses/snowflake/access.js';
import type { Session } from '../../../../lib/warehouses/snowflake/session.js';
import type { Job } from '../../../job.js';
import type { OutsideCatalog, Readers } from '../../../catalogs/outside-catalog.js';
import { AccountUsage, keyOf } from './account-usage.js';
import { Survey } from './survey.js';

/** Finds outside readers in Snowflake's history views. */
export function snowflakeCatalog(session: Session, { spec, signal }: Job): OutsideCatalog {
  const usage = new AccountUsage(session, signal);
  const { sandbox_database } = accessSchema.parse(spec.pipeline.snowflake ?? {});
  // The views are slow, and a run's candidates mostly reach the same tables.
  const answers = new Map<string, Promise<Readers>>();
  return {
    async readersOf(tables, project) {
      if (tables.length === 0) return { readers: [], unknown: [] };
      const key = JSON.stringify([...new Set(tables.map(keyOf))].toSorted());
      const answer = answers.get(key) ?? new Survey(usage, tables, project).run(sandbox_database);
      answers.set(key, answer);
      return answer;
    },
  };
}
