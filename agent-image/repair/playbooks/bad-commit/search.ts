// One search over small corrections of recent commits. The failed query and the last good values judge them.
import { faultName, isFailedAssertion } from '../../../pipelines/pipeline.js';
import { type Commit, revertCommit } from '../../../proof/breaking-commit.js';
import { isNameNew } from '../../causes/last-good-run.js';
import { type FailureContext, oncePerContext } from '../playbook.js';
import { type Candidate, toCandidates } from './candidate.js';
import { chooseByValues, countRows } from './choose.js';
import { type EditedFile, findAuthor, isSql, isYaml, loadEditedFiles } from './edited-files.js';
import { findColumnRenames, findCompletions, findDefinitionRenames } from './half-made.js';
import { findJinjaCorrections } from './jinja.js';
import { findNameCorrections, loadKnownNames } from './names.js';
import { findRestorations } from './restorations.js';
import { findLostZeros } from './seeds.js';
import { findSqlCorrections, findSwallowedColumn } from './sql-syntax.js';
import { editCompiled, mayParse, type Trial, tryRevision, trySql } from './trial.js';
import { wordSet } from './words.js';
import { findYamlCorrections, readYamlValue, withoutTabs } from './yaml.js';

const MAX_CANDIDATES = 600;
/** dbt takes seconds to compile a candidate. */
const MAX_COMPILED = { dbt: 10, sql: 60 };
const MAX_RIVALS = 8;

export interface SearchResult {
  /** The one correction that the evidence supports. */
  fix?: Candidate;
  /** A mistake was found, but not how to correct it. */
  undecided?: { commit: Commit; reason: string };
}

/** `runs`: the query has no error left. `advances`: it has another one, so there may be a second fault. */
type Outcome = 'runs' | 'advances' | 'fails';
type Tried = Trial & { candidate: Candidate; outcome: Outcome };

export const searchCorrections = oncePerContext(search);

async function search(context: FailureContext): Promise<SearchResult> {
  const { fault, error } = context;
  const files = await loadEditedFiles(context);
  const [seed] = files.filter(({ file }) => /\.csv$/i.test(file)).flatMap(findLostZeros);
  // These depend on the rows, so trying the query shows nothing.
  if (isFailedAssertion(fault) || error.is('bad_value', 'access_denied', 'out_of_memory')) return { fix: seed };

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

/** Likeliest first, and each result only once. */
async function listCandidates(context: FailureContext, files: EditedFile[]): Promise<Candidate[]> {
  const { error, grammar, workspace } = context;
  const named = [error.missingColumn ?? [], error.names].flat().map((name) => name.toLowerCase());
  const known = files.length > 0 ? await loadKnownNames(context) : [];
  const all = await findDefinitionRenames(context, files);
  for (const edited of files.filter(({ file }) => isSql(file) || isYaml(file))) {
    const { file, text } = edited;
    all.push(...findRestorations(edited, error.is('syntax') ? [] : named), ...findNameCorrections(context, edited, named, known));
    if (isYaml(file)) {
      if (readYamlValue(text) !== undefined) continue;
      const commit = findAuthor(edited, { start: text.indexOf('\t'), end: text.indexOf('\t') });
      for (const spaced of withoutTabs(text))
        if (commit) all.push({ edits: new Map([[file, spaced]]), commit, file, what: 'tabs for indentation' });
      all.push(...toCandidates(edited, findYamlCorrections(text)));
      continue;
    }
    const corrections = [
      ...(workspace.pipeline.kind === 'dbt' && !error.missingColumn ? findJinjaCorrections(text) : []),
      ...(error.is('syntax') ? findSqlCorrections(text, grammar) : []),
      ...(error.missingColumn ? findSwallowedColumn(text, grammar, error.missingColumn) : []),
    ];
    all.push(...(await findColumnRenames(context, edited)), ...findCompletions(context, edited), ...toCandidates(edited, corrections));
  }
  const isNamed = ({ name }: Candidate) => name !== undefined && named.includes(name.typed.toLowerCase());
  const rank = (candidate: Candidate) => (candidate.isFromHistory ? 0 : 2) + Number(!isNamed(candidate));
  const seen = new Set<string>();
  const distinct: Candidate[] = [];
  for (const candidate of all.sort((a, b) => rank(a) - rank(b))) {
    const meanings = [];
    for (const [file, text] of candidate.edits) {
      if (text === (await context.readFile(file))) continue;
      meanings.push(isYaml(file) ? readYamlValue(text) : text.replace(/\s*([,()])\s*/g, '$1'));
    }
    if (meanings.length > 0 && !seen.has(String(meanings))) distinct.push(candidate);
    seen.add(String(meanings));
  }
  return distinct;
}

/** Tries candidates within a budget. */
class Trials {
  /** Some were not tried, so a correction that works may not be the only one. */
  hasSkipped = false;
  private tried = 0;
  private compiled = 0;
  /** The same two trials with no edit. */
  private inPlace?: Promise<Trial>;
  private recompiled?: Promise<Trial>;

  constructor(private readonly context: FailureContext) {}

  async run(candidate: Candidate): Promise<Tried | undefined> {
    const { context } = this;
    const { workspace, revision, fault, build } = context;
    if (this.tried++ >= MAX_CANDIDATES) return this.skip();
    for (const [file, text] of candidate.edits) if (!(await mayParse(context, file, text))) return undefined;
    const sql = await editCompiled(context, candidate);
    if (sql) {
      const control = await (this.inPlace ??= trySql(context, fault.node?.sql ?? ''));
      return this.judge(candidate, await trySql(context, sql), control.error);
    }
    if (this.compiled++ >= MAX_COMPILED[workspace.pipeline.kind]) return this.skip();
    const isPlain = build.graph.nodes.length === 0 || (workspace.pipeline.kind === 'sql' && context.error.is('syntax'));
    const control = isPlain ? fault : await (this.recompiled ??= tryRevision(context, revision));
    if (!control.error && !this.isNamed(candidate)) return undefined;
    const trial = await tryRevision(context, await workspace.repository.edit(revision, candidate.edits));
    return this.judge(candidate, trial, control.error);
  }

  private skip(): undefined {
    this.hasSkipped = true;
  }

  /** Whether the error mentions the name that the candidate corrects. */
  private isNamed({ name, edits, file }: Candidate): boolean {
    const { fault, error } = this.context;
    return name ? wordSet(fault.error).has(name.typed.toLowerCase()) : Boolean(error.missingColumn) && !edits.has(file);
  }

  private judge(candidate: Candidate, trial: Trial, before: string): Tried {
    const { dialect } = this.context.workspace.warehouse;
    const [old, now] = [dialect.parseError(before), dialect.parseError(trial.error)];
    const isOwnError = now.names.some((name) => name.toLowerCase() === candidate.name?.meant.toLowerCase());
    const isOther = !now.is('syntax') && !isOwnError && now.summary !== old.summary;
    // A trial does not show every fault, such as a broken contract. Only the error's text can then point at a correction.
    const isShown = before !== '' || this.isNamed(candidate);
    const outcome = !isShown ? 'fails' : !trial.error ? 'runs' : before && isOther ? 'advances' : 'fails';
    return { ...trial, candidate, outcome };
  }
}

async function choose(context: FailureContext, tried: Tried[]): Promise<SearchResult> {
  const typos = ({ candidate }: Tried) => candidate.name?.typos ?? 1;
  const fewest = Math.min(...tried.map(typos));
  const rivals = tried.filter((each) => typos(each) === fewest);
  const [first] = rivals;
  if (!first) return {};
  if (rivals.length === 1) return { fix: first.candidate };
  const queries = rivals.flatMap(({ sql, outcome }) => (sql && outcome === 'runs' ? sql : []));
  const canCompare = new Set(queries).size > 1 && queries.length === rivals.length && rivals.length <= MAX_RIVALS;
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
  const without = await tryRevision(context, (await revertCommit(context.workspace, context.revision, commit)).revision);
  const [before, after] = [without.sql && (await countRows(context, without.sql)), sql && (await countRows(context, sql))];
  if (typeof before !== 'number' || typeof after !== 'number' || before === after) return { fix: candidate };
  const reason = `${file} has ${what}. Grouping by it takes ${faultName(context.fault)} from ${before} rows to ${after}, so it is not known whether that or an aggregate was meant.`;
  return { undecided: { commit, reason } };
}
