import type { FailureContext } from '../playbook.js';
import { type Candidate, toCandidates } from './candidate.js';
import { type EditedFile, findAuthor, findUndone, isSql, isYaml } from './edited-files.js';
import { findColumnRenames, findCompletions, findDefinitionRenames } from './half-made.js';
import { findJinjaCorrections } from './jinja.js';
import { findNameCorrections, loadKnownNames } from './names.js';
import { findRestorations } from './restorations.js';
import { findSqlCorrections, findSwallowedColumn } from './sql-syntax.js';
import { findYamlCorrections, readYamlValue, withoutTabs } from './yaml.js';

/** Likeliest first, and each result only once. */
export async function listCandidates(context: FailureContext, files: EditedFile[]): Promise<Candidate[]> {
  const { error, grammar, workspace } = context;
  const named = [error.missingColumn ?? [], error.names].flat().map((name) => name.toLowerCase());
  const known = files.length > 0 ? await loadKnownNames(context) : [];
  const all = await findDefinitionRenames(context, files);
  for (const edited of files.filter(({ file }) => isSql(file) || isYaml(file))) {
    const { file, text } = edited;
    all.push(
      ...findRestorations(edited, error.missingColumn),
      ...findNameCorrections(context, edited, named, known),
    );
    if (isYaml(file)) {
      if (readYamlValue(text) !== undefined) continue;
      const commit = findAuthor(edited, { start: text.indexOf('\t'), end: text.indexOf('\t') });
      for (const spaced of withoutTabs(text))
        if (commit)
          all.push({ edits: new Map([[file, spaced]]), commit, file, what: 'tabs for indentation' });
      all.push(...toCandidates(edited, findYamlCorrections(text)));
      continue;
    }
    const inJinja =
      workspace.pipeline.kind === 'dbt' && !error.missingColumn ? findJinjaCorrections(text) : [];
    // A loop's condition can differ in several places, so it is not among the restorations.
    for (const candidate of toCandidates(edited, inJinja)) {
      const commit = findUndone(edited, candidate.edits.get(file) ?? '');
      all.push(commit ? { ...candidate, commit, isFromHistory: true } : candidate);
    }
    const corrections = [
      ...(error.is('syntax') ? findSqlCorrections(text, grammar) : []),
      ...(error.missingColumn ? findSwallowedColumn(text, grammar, error.missingColumn) : []),
    ];
    all.push(
      ...(await findColumnRenames(context, edited)),
      ...findCompletions(context, edited),
      ...toCandidates(edited, corrections),
    );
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
