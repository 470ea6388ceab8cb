import type { Commit } from '../../../proof/breaking-commit.js';
import { splice, type Splice } from '../../../sql/tokens.js';
import { type EditedFile, findAuthor } from './edited-files.js';

/** One way to correct a commit's mistake, which keeps the rest of the commit. */
export interface Candidate {
  edits: Map<string, string>;
  commit: Commit;
  /** The file that has the mistake. */
  file: string;
  /** The mistake, as in "a missing comma". */
  what: string;
  /** What the commit did, when "has" and `what` do not say it. */
  did?: string;
  /** The history shows what was meant, so it needs no rival to be ruled out. */
  isFromHistory?: boolean;
  /** It stands only if the proof finds that no value changes. */
  isGuess?: boolean;
  name?: { typed: string; meant: string; typos: number };
  /** The name that is missing, because a change was made in only one place. */
  oldName?: string;
  /** It completes a GROUP BY, which may split the rows. */
  regroups?: boolean;
}

export type Correction = Splice & Pick<Candidate, 'what' | 'isGuess'>;

export function insertion(at: number, text: string, what: string): Correction {
  return { start: at, end: at, text, what };
}

/** Leaves out those in text that no recent commit changed. */
export function toCandidates(edited: EditedFile, corrections: Correction[]): Candidate[] {
  const { file, text } = edited;
  return corrections.flatMap(({ what, isGuess, ...change }) => {
    const commit = findAuthor(edited, change);
    return commit ? { edits: new Map([[file, splice(text, [change])]]), commit, file, what, isGuess } : [];
  });
}
