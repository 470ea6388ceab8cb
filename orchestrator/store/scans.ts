import type { Kysely } from 'kysely';
import type { Tables } from './tables.js';

/** Both databases limit a statement's parameters. */
const ROWS_PER_INSERT = 500;

export function findScan(db: Kysely<Tables>, scope: string) {
  return db.selectFrom('scans').selectAll().where('scope', '=', scope).executeTakeFirst();
}

export async function saveScanRequest(
  db: Kysely<Tables>,
  scan: Omit<Tables['scans'], 'told_problem'>,
): Promise<void> {
  await db
    .insertInto('scans')
    .values(scan)
    .onConflict((conflict) => conflict.column('scope').doUpdateSet(scan))
    .execute();
}

export async function saveScanProblem(db: Kysely<Tables>, scope: string, problem: string | null) {
  await db.updateTable('scans').set({ told_problem: problem }).where('scope', '=', scope).execute();
}

export function listFindings(db: Kysely<Tables>, project: string) {
  return db.selectFrom('scan_findings').selectAll().where('project', '=', project).execute();
}

/** Call it in a transaction. */
export async function replaceFindings(
  db: Kysely<Tables>,
  project: string,
  findings: Tables['scan_findings'][],
): Promise<void> {
  // PostgreSQL refuses a NUL in text, and a Job's report is untrusted.
  const rows = findings.filter(({ id, file }) => id.length <= 500 && !(id + file).includes('\0'));
  await db.deleteFrom('scan_findings').where('project', '=', project).execute();
  for (let at = 0; at < rows.length; at += ROWS_PER_INSERT)
    await db
      .insertInto('scan_findings')
      .values(rows.slice(at, at + ROWS_PER_INSERT))
      .execute();
}
