// One search over small corrections of recent commits. The failed query and the last good values judge them.
import { faultName, isFailedAssertion } from '../../../pipelines/pipeline.js';
import { type Commit, revertCommit } from '../../../proof/breaking-commit.js';
import { isNameNew } from '../../causes/last-good-run.js';
import { type FailureContext, oncePerContext } from '../playbook.js';
import type { Candidate } from './candidate.js';
import { chooseByValues, countRows } from './choose.js';
import { loadEditedFiles } from './edited-files.js';
import { listCandidates } from './list-candidates.js';
import { findLostZeros, findRepeatedRows } from './seeds.js';
import { tryRevision } from './trial.js';
import { type Tried, Trials } from './trials.js';

const MAX_RIVALS = 8;

export interface SearchResult {
  /** The one correction that the evidence supports. */
  fix?: Candidate;
  /** A mistake was found, but not how to correct it. */
  undecided?: { commit: Commit; reason: string };
}

export const searchCorrections = oncePerContext(search);

async function search(context: FailureContext): Promise<SearchResult> {
  const { fault, error } = context;
  const files = await loadEditedFiles(context);
  const [seed] = files
    .filter(({ file }) => /\.csv$/i.test(file))
    .flatMap((each) => [...findLostZeros(each), ...findRepeatedRows(each)]);
  // These depend on the rows, so trying the query shows nothing.
  if (isFailedAssertion(fault) || error.is('bad_value', 'access_denied', 'out_of_memory'))
    return { fix: seed };

  const candidates = await listCandidates(context, files);
  const trials = new Trials(context);
  const tried: Tried[] = [];
  for (const candidate of candidates) {
    const result = await trials.run(candidate);
    if (!result || result.outcome === 'fails') continue;
    if (candidate.name && !(await isNameNew(context, candidate, result.sql))) continue;
    if (candidate.isFromHistory && result.outcome === 'runs') return checkGrain(context, result);
    tried.push(result);
  }
  const running = tried.filter(({ outcome }) => outcome === 'runs');
  const restored = tried.find(({ candidate }) => candidate.isFromHistory);
  if (running.length === 0 && restored) return checkGrain(context, restored);
  const found = await choose(context, running.length > 0 ? running : tried);
  return found.fix && trials.hasSkipped ? { fix: { ...found.fix, isGuess: true } } : found;
}

async function choose(context: FailureContext, tried: Tried[]): Promise<SearchResult> {
  const typos = ({ candidate }: Tried) => candidate.name?.typos ?? 1;
  const fewest = Math.min(...tried.map(typos));
  const rivals = tried.filter((each) => typos(each) === fewest);
  const [first] = rivals;
  if (!first) return {};
  // Some warehouses allow a comma at the end of a select list.
  const normalize = (sql = '') => sql.replace(/,(?=\s*from\b)|\s/gi, '');
  const isSameQuery = ({ sql }: Tried) => sql !== undefined && normalize(sql) === normalize(first.sql);
  if (rivals.length === 1 || rivals.every(isSameQuery)) return { fix: first.candidate };
  const queries = rivals.flatMap(({ sql, outcome }) => (sql && outcome === 'runs' ? sql : []));
  const canCompare =
    new Set(queries).size > 1 && queries.length === rivals.length && rivals.length <= MAX_RIVALS;
  const chosen = canCompare ? await chooseByValues(context, queries) : undefined;
  if (chosen !== undefined) return { fix: rivals[chosen]?.candidate };
  if (first.outcome !== 'runs') return {};
  const kinds = [...new Set(rivals.map(({ candidate }) => candidate.what))].slice(0, 3).join(', or ');
  const reason = `${first.candidate.file} has ${kinds}. ${rivals.length} different corrections remove the error, and the data does not show which was meant.`;
  return { undecided: { commit: first.candidate.commit, reason } };
}

/** A new key in a GROUP BY is certain only if it splits no row. Otherwise an aggregate may have been meant. */
async function checkGrain(context: FailureContext, { candidate, sql }: Tried): Promise<SearchResult> {
  if (!candidate.regroups) return { fix: candidate };
  const { commit, file, what } = candidate;
  const without = await tryRevision(
    context,
    (await revertCommit(context.workspace, context.revision, commit)).revision,
  );
  const [before, after] = [
    without.sql && (await countRows(context, without.sql)),
    sql && (await countRows(context, sql)),
  ];
  if (typeof before !== 'number' || typeof after !== 'number' || before === after) return { fix: candidate };
  const reason = `${file} has ${what}. Grouping by it takes ${faultName(context.fault)} from ${before} rows to ${after}, so it is not known whether that or an aggregate was meant.`;
  return { undecided: { commit, reason } };
}
