import { execFile } from 'node:child_process';
import { posix } from 'node:path';
import { promisify } from 'node:util';
import { z } from 'zod';
import { UsageError } from '../../lib/util/errors.js';
import { openGit, SYSTEM_VARIABLES } from '../../lib/util/git.js';
import { pickVariables } from '../../lib/util/secrets.js';
import { parseJson } from '../../orchestrator/config/json-file.js';
import { decodeText } from '../../orchestrator/config/text-file.js';

const NOT_AN_ID = 'must be a numeric GitHub id without quotes, as `gh api users/LOGIN --jq .id` prints it.';
/** A login can be released and then claimed by someone else. An id cannot. */
const idsSchema = z.array(z.custom<number>((id) => Number.isSafeInteger(id) && Number(id) > 0, NOT_AN_ID));

const ownersSchema = z.strictObject({
  owners: z
    .record(z.string(), idsSchema)
    .refine(
      (owners) => new Set(Object.keys(owners).map(normaliseName)).size === Object.keys(owners).length,
      'names one owner twice. Names are case-insensitive.',
    )
    .default({}),
  default: idsSchema.default([]),
});

/** Who may approve for each owner, and the default approvers for the rest. */
export type Owners = z.output<typeof ownersSchema>;
export const NO_OWNERS: Owners = { owners: {}, default: [] };

function normaliseName(name: string): string {
  return name.normalize().replace(/\s+/g, ' ').trim().toLowerCase();
}

export function findApproverIds({ owners }: Owners, name: string): number[] {
  return Object.entries(owners).find(([each]) => normaliseName(each) === normaliseName(name))?.[1] ?? [];
}

export async function parseOwners(bytes: Buffer, file: string): Promise<Owners> {
  return parseJson((await decodeText(bytes)).replace(/\r\n?/g, '\n'), ownersSchema, file);
}

/** From the base commit, so that a change cannot name its own approvers. */
export async function readOwners(root: string, base: string, file: string): Promise<Owners> {
  const path = posix.normalize(file);
  const object = `${base}:${path}`;
  const type = await openGit(root)('cat-file', '-t', object).catch(() => '');
  if (type.trim() !== 'blob') throw new UsageError(`The base commit has no ${path}.`);
  // As bytes, since Windows may have saved it as UTF-16.
  const options = { cwd: root, env: pickVariables(SYSTEM_VARIABLES), encoding: 'buffer' } as const;
  const { stdout } = await promisify(execFile)('git', ['cat-file', 'blob', object], options);
  return parseOwners(stdout, path);
}
