import { lstat, readFile } from 'node:fs/promises';
import { z } from 'zod';
import { worstVerdict } from '../../lib/contracts/proof.js';
import { type Proposal, proposalSchema } from '../../lib/contracts/run-report.js';
import { redactAll } from '../../lib/util/secrets.js';
import { handover } from '../job.js';

export const MAX_PATCH_BYTES = 1_000_000;
const MAX_PROPOSAL_BYTES = 20_000_000;

/** The fix itself is invalid. Unlike a fix that only failed to publish, it is left out of the report. */
export class RejectedFix extends Error {
  constructor(reason: string) {
    super(`The fix was rejected. ${reason}`);
  }
}

/** Reads the output of `repair`, if any. That stage ran the repository's code, so nothing here is trusted. */
export async function readProposal(
  workDir: string,
): Promise<{ proposal: Proposal; patch: Buffer } | undefined> {
  const files = handover(workDir);
  const json = await readPlainFile(files.proposal, 'proposal', MAX_PROPOSAL_BYTES);
  if (!json) return undefined;
  const { data, error } = proposalSchema.safeParse(parseJson(json));
  if (error) throw new RejectedFix(`The proposal is malformed: ${z.prettifyError(error)}`);
  const patch = await readPlainFile(files.patch, 'patch', MAX_PATCH_BYTES);
  if (!patch?.length) throw new RejectedFix('It has no patch.');

  const { diagnosis, proof } = redactAll(data);
  const verdict = worstVerdict([proof.verdict, ...proof.findings.map((finding) => finding.verdict)]);
  if (verdict === 'block') throw new RejectedFix('The proof blocks it.');
  return { proposal: { ...data, diagnosis, proof: { ...proof, verdict } }, patch };
}

/** A symlink could point at this stage's secrets, and reading a pipe could hang. */
async function readPlainFile(path: string, what: string, limit: number): Promise<Buffer | undefined> {
  const stats = await lstat(path).catch((error: NodeJS.ErrnoException) => {
    if (error.code !== 'ENOENT') throw error;
  });
  if (!stats) return undefined;
  if (!stats.isFile()) throw new RejectedFix(`The ${what} is not a regular file.`);
  if (stats.size > limit) throw new RejectedFix(`The ${what} is over ${limit / 1e6} MB.`);
  return readFile(path);
}

function parseJson(json: Buffer): unknown {
  try {
    return JSON.parse(json.toString());
  } catch {
    throw new RejectedFix('The proposal is not JSON.');
  }
}
