import { lstat, readFile } from 'node:fs/promises';
import { z } from 'zod';
import { worstOf } from '../../lib/contracts/proof.js';
import { proposalSchema, type Proposal } from '../../lib/contracts/run-report.js';
import { redactAll } from '../../lib/util/secrets.js';
import { handover } from '../job.js';

export const MAX_PATCH_BYTES = 1_000_000;
const MAX_PROPOSAL_BYTES = 20_000_000;

/** The fix itself is unacceptable. Unlike after a failure to deliver it, none of it is handed on. */
export class Refusal extends Error {
  constructor(reason: string) {
    super(`The fix was refused. ${reason}`);
  }
}

/** What `repair` left, if anything. That stage ran the repository's code, so nothing here is trusted. */
export async function readProposal(
  workDir: string,
): Promise<{ proposal: Proposal; patch: Buffer } | undefined> {
  const files = handover(workDir);
  const json = await readPlainFile(files.proposal, 'proposal', MAX_PROPOSAL_BYTES);
  if (!json) return undefined;
  const { data, error } = proposalSchema.safeParse(parseJson(json));
  if (error) throw new Refusal(`Its proposal is malformed: ${z.prettifyError(error)}`);
  const patch = await readPlainFile(files.patch, 'patch', MAX_PATCH_BYTES);
  if (!patch?.length) throw new Refusal('It has no patch.');

  const { diagnosis, proof } = redactAll(data);
  const verdict = worstOf([proof.verdict, ...proof.findings.map((finding) => finding.verdict)]);
  if (verdict === 'block') throw new Refusal('Its proof blocks it.');
  return { proposal: { ...data, diagnosis, proof: { ...proof, verdict } }, patch };
}

/** A link could lead to this stage's own secrets, and a pipe would never end. */
async function readPlainFile(path: string, what: string, limit: number): Promise<Buffer | undefined> {
  const stats = await lstat(path).catch((error: NodeJS.ErrnoException) => {
    if (error.code !== 'ENOENT') throw error;
  });
  if (!stats) return undefined;
  if (!stats.isFile()) throw new Refusal(`Its ${what} is not an ordinary file.`);
  if (stats.size > limit) throw new Refusal(`Its ${what} is over ${limit / 1e6} MB.`);
  return readFile(path);
}

function parseJson(json: Buffer): unknown {
  try {
    return JSON.parse(json.toString());
  } catch {
    throw new Refusal('Its proposal is not JSON.');
  }
}
