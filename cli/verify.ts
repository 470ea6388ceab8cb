import { readFile, stat } from 'node:fs/promises';
import { Command, InvalidArgumentError } from 'commander';
import { patchDigest, type ProofRecord, recordSchema } from '../lib/contracts/record/record.js';
import { findAlterations } from '../lib/contracts/record/verify.js';
import { errorMessage, UsageError } from '../lib/util/errors.js';
import { openGit } from '../lib/util/git.js';
import { decodeText } from '../orchestrator/config/text-file.js';
import { parseJsonBody } from '../orchestrator/http/body.js';
import { print, printJson } from './shared/terminal.js';

const MAX_BYTES = 20_000_000;
const NO_COMMITS =
  'Nothing was compared with --repo: the record names no head commit, as when a run opens no pull request.';

interface Options {
  digest?: string;
  repo?: string;
  json?: boolean;
}

export function verifyCommand(): Command {
  return new Command('verify')
    .argument('<FILE>', 'a proof record, as saved by --proof')
    .option(
      '--digest <HEX>',
      'also check the record against the digest published on the commit status',
      parseDigest,
    )
    .option('--repo <DIR>', "also recompute the patch's digest, from a checkout with both commits")
    .option('--json', 'print one JSON document')
    .action(verify);
}

function parseDigest(text: string): string {
  const digest = /^(?:sha256:)?([\da-f]{64})$/.exec(text.trim().toLowerCase())?.[1];
  if (!digest) throw new InvalidArgumentError('Give all 64 hex digits.');
  return digest;
}

async function verify(file: string, options: Options): Promise<void> {
  const { data, problem } = await readRecordFile(file);
  const record = recordSchema.safeParse(data).data;
  const altered = problem
    ? [problem]
    : [...findAlterations(data), ...(record ? await findMismatches(record, options) : [])];
  const unchecked =
    options.repo && record && !(record.commits.base && record.commits.head) ? [NO_COMMITS] : [];
  const { verdict, digest } = record ?? {};
  if (options.json) printJson({ is_intact: altered.length === 0, altered, unchecked, verdict, digest });
  else if (altered.length > 0) print([`${file} was altered:`, ...altered].join('\n  '));
  else if (record) {
    const summary = `Intact. Verdict: ${verdict ?? 'none'}. Digest: ${digest}`;
    print([summary, describeDigestMatch(record, options.digest), ...unchecked].join('\n'));
  }
  process.exitCode = altered.length > 0 ? 1 : 0;
}

function describeDigestMatch({ events }: ProofRecord, given: string | undefined): string {
  if (!given)
    return 'Anyone can write a consistent record: add --digest to compare it with the commit status.';
  const later = events.slice(events.findIndex(({ digest }) => digest === given) + 1).map(({ type }) => type);
  return `Your digest matches${later.length > 0 ? `, and covers all but these later events: ${later.join(', ')}` : ''}.`;
}

async function readRecordFile(file: string): Promise<{ data?: unknown; problem?: string }> {
  const bytes = await stat(file)
    .then(({ size }) => (size > MAX_BYTES ? Promise.reject(new Error('it is over 20 MB')) : readFile(file)))
    .catch((error: unknown) => {
      const advice = 'Give a file that `midwatch check --proof` saved.';
      throw new UsageError(`Cannot read ${file}: ${errorMessage(error)}. ${advice}`);
    });
  try {
    const text = await decodeText(bytes);
    const data = parseJsonBody(text);
    // With a duplicate key, a reader may see one value while the digest covers the other.
    const countKeys = (json: string) =>
      json.match(/"(?:[^"\\]|\\.)*"\s*:?/g)?.filter((token) => token.endsWith(':')).length;
    if (countKeys(text) !== countKeys(JSON.stringify(data))) return { problem: 'It has a duplicate key.' };
    return { data };
  } catch (error) {
    return { problem: errorMessage(error).replace(/^The body/, 'It') };
  }
}

async function findMismatches(record: ProofRecord, options: Options): Promise<string[]> {
  const { digest, events, commits, patch } = record;
  const problems: string[] = [];
  // Events may have been appended after the status was posted.
  if (options.digest && !events.some((event) => event.digest === options.digest))
    problems.push(`digest is ${digest}, and no event matches --digest.`);
  if (options.repo && commits.base && commits.head) {
    const actual = await Promise.resolve(options.repo)
      .then((dir) => patchDigest(openGit(dir), commits.base ?? '', commits.head ?? ''))
      .catch(() => {
        throw new UsageError(
          `${options.repo} is not a checkout that has ${commits.base} and ${commits.head}. Check the path, or fetch them.`,
        );
      });
    if (actual !== patch.sha256) problems.push('patch does not match the diff between the two commits.');
  }
  return problems;
}
