import { tokenize } from '../../sql/tokens.js';
import { findUnreadableReason, lineAt } from './syntax/parse.js';

interface Suppression {
  rule: string;
  /** Where the comment is. */
  line: number;
  isForProject: boolean;
  /** The line that it covers; absent for the whole file. */
  covers?: number;
}

/** Rules are separated by commas. Any other words are the author's reason. */
const DIRECTIVE = /\bmidwatch:\s*ignore(-file|-project)?\b[ \t]*([\w-]+(?:[ \t]*,[ \t]*[\w-]+)*)?/i;

/** A `//` comment, or a `\'` in a string. */
const usesSnowflakeSyntax = (text: string) => /\/\/|\\'/.test(text);

export function parseSuppressions(text: string): Suppression[] {
  if (findUnreadableReason(text) || !DIRECTIVE.test(text)) return [];
  const tokens = tokenize(text, usesSnowflakeSyntax(text) ? 'snowflake' : 'duckdb');
  let ahead = 0;
  return tokens.flatMap((token, at) => {
    const match = token.kind === 'comment' && DIRECTIVE.exec(token.text);
    if (!match) return [];
    const [, scope, rules = ''] = match;
    const line = lineAt(text, token.start);
    const previous = tokens[at - 1];
    const followsCode = previous && lineAt(text, previous.start + previous.text.length) === line;
    while (ahead <= at || tokens[ahead]?.kind === 'comment') ahead++;
    const next = tokens[ahead];
    const covers = scope ? undefined : followsCode || !next ? line : lineAt(text, next.start);
    const isForProject = scope?.toLowerCase() === '-project';
    return rules.split(',').map((rule) => ({ rule: rule.trim().toLowerCase(), line, covers, isForProject }));
  });
}
