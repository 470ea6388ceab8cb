export interface Statement {
  sql: string;
  /** Printed above it. */
  comment?: string;
  /** Some editions refuse it, and midwatch works without it. */
  isOptional?: boolean;
}

/** Statements under one comment. */
export function section(comment: string, ...statements: string[]): Statement[] {
  return statements.map((sql, at) => (at === 0 ? { comment, sql } : { sql }));
}

export function script(statements: Statement[]): string {
  return statements
    .map(({ sql, comment }) => `${comment ? `\n${comment.replace(/^/gm, '-- ')}\n` : ''}${sql};`)
    .join('\n')
    .trim();
}
