import { type KyselyPlugin, sql } from 'kysely';
import { describe, expect, it } from 'vitest';
import { KeyReusedError } from '../../../orchestrator/incidents/dispatcher-api.js';
import type { Trigger } from '../../../orchestrator/incidents/trigger.js';
import { createIntake } from '../../../orchestrator/triggers/intake.js';
import { STORES } from '../../support/postgres.js';
import { alert, deployment } from '../../support/service.js';

const ORDERS = { failures: [{ node: 'orders', error: 'No column "total"' }] };
const USERS = { failures: [{ node: 'users', error: 'No column "email"' }] };

describe.each(STORES)('triggers that share a commit on %s', (store) => {
  async function start() {
    const site = await deployment(store);
    const accept = async (facts: Partial<Trigger>) => (await site.dispatcherApi.accept(alert(facts))).run_ids;
    const stored = async () => (await site.stores.db.selectFrom('triggers').select('id').execute()).length;
    return { ...site, accept, stored };
  }

  it('each see what those before them did', async () => {
    const { accept, notices, stored } = await start();
    const [[old] = [], again, , [next] = [], [other] = [], vague, joined] = await Promise.all(
      [ORDERS, ORDERS, { status: 'succeeded' as const }, ORDERS, USERS, {}, ORDERS].map(accept),
    );
    expect([again, vague, joined]).toEqual([[old], [other], [next]]);
    const notified = (await notices()).map(({ run_id, count, closed }) => [run_id, { count, closed }]);
    expect(Object.fromEntries(notified)).toEqual({
      [String(old)]: { count: 2, closed: 'success' },
      [String(next)]: { count: 2 },
      [String(other)]: { count: 2 },
    });
    expect(await stored()).toBe(7);
  });

  it('count a key once, and refuse only the one that reuses it', async () => {
    const { accept, notices, stored } = await start();
    const sent = [{ ...ORDERS, key: 'a' }, { ...ORDERS, key: 'a' }, { ...USERS, key: 'a' }, ORDERS];
    const [first, ...others] = await Promise.allSettled(sent.map(accept));
    expect(others).toEqual([first, { status: 'rejected', reason: expect.any(KeyReusedError) }, first]);
    expect(await notices()).toMatchObject([{ count: 2 }]);
    expect(await stored()).toBe(2);
  });

  it('are kept when the store refuses the row of one', async () => {
    const { accept, stores, notices, stored } = await start();
    await sql`create unique index one_of_each on triggers (body)`.execute(stores.db);
    const results = await Promise.allSettled([ORDERS, ORDERS, { ...ORDERS, key: 'a' }].map(accept));
    expect(results.map(({ status }) => status)).toEqual(['fulfilled', 'rejected', 'fulfilled']);
    expect(await notices()).toMatchObject([{ count: 2 }]);
    expect(await stored()).toBe(2);
  });

  it('may open more incidents than one statement writes', async () => {
    const { accept, notices } = await start();
    const failures = Array.from({ length: 70 }, (_, n) => ({ node: `model_${n}`, error: `No column_${n}` }));
    const [first, second] = await Promise.all([{ failures }, { failures }].map(accept));
    expect(second).toEqual(first);
    expect(await notices()).toMatchObject(failures.map(() => ({ count: 2 })));
  });

  it('take no more statements than one, when their incidents are open', async () => {
    const { stores, config } = await start();
    let statements = 0;
    const counter: KyselyPlugin = {
      transformQuery: ({ node }) => node,
      transformResult: async ({ result }) => (statements++, result),
    };
    const counted = { ...stores, db: stores.db.withPlugin(counter) };
    const accept = createIntake(counted, config, {});
    async function countStatements(length: number) {
      statements = 0;
      const triggers = Array.from({ length }, (_, n) => alert({ ...ORDERS, pipeline_id: `etl-${n}` }));
      await Promise.all(triggers.map(accept));
      return statements;
    }
    await countStatements(30);
    expect(await countStatements(30)).toBe(await countStatements(1));
  });
});
