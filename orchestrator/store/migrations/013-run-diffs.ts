import { type Kysely, sql } from 'kysely';
import { z } from 'zod';

const LACKS_DIFF = sql`outcome = 'pull_request' and diff is null`;
/** Each fenced block in turn, so that an error which quotes a diff is skipped whole. */
const FENCED = /^(`{3,})(\w*)\n([^]*?)\n\1$(\n\n_Cut to fit)?/gm;
const reportSchema = z.object({
  pull_request_url: z.string().optional(),
  pull_request_body: z.string().optional(),
});

export async function up(db: Kysely<unknown>): Promise<void> {
  for (const name of ['pull_request_url', 'diff'])
    await db.schema.alterTable('runs').addColumn(name, 'text').execute();
  await sql`create index runs_with_pull_request on runs (id) where pull_request_url is not null`.execute(db);
  await sql`create index runs_without_diff on runs (id) where ${LACKS_DIFF}`.execute(db);
  await convertReports(db, sql`outcome in ('pull_request', 'capped', 'failed')`);
}

/** Version 0.1.0 kept a pull request's URL only in the report, and its diff only in the Markdown description. */
export async function convertReports<Schema>(db: Kysely<Schema>, which = LACKS_DIFF): Promise<void> {
  let after = '';
  for (;;) {
    const page = sql<{ id: string; report: string }>`select id, report from runs
      where id > ${after} and ${which} order by id limit 100`;
    const { rows } = await page.execute(db);
    if (rows.length === 0) return;
    for (const { id, report } of rows) {
      after = id;
      const { pull_request_url, pull_request_body = '' } = reportSchema.parse(JSON.parse(report));
      const block = [...pull_request_body.matchAll(FENCED)].find(([, , language]) => language === 'diff');
      const diff = block ? JSON.stringify({ text: block[3], is_truncated: Boolean(block[4]) }) : null;
      const url = pull_request_url ? JSON.stringify(pull_request_url) : null;
      if (!url && !diff) continue;
      await sql`update runs set pull_request_url = ${url}, diff = ${diff} where id = ${id}`.execute(db);
    }
  }
}
