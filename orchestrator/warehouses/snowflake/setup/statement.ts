import { errorMessage } from '../../../../lib/util/errors.js';
import { type Session, SnowflakeError } from '../../../../lib/warehouses/snowflake/session.js';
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

/** Stops at the first statement that fails. Returns why each optional one was refused. */
export async function apply(session: Session, statements: Statement[]): Promise<string[]> {
  const refused: string[] = [];
  for (const [at, { sql, isOptional }] of statements.entries()) {
    try {
      await session.execute(sql);
    } catch (error) {
      const problem = `${sql.split(/\n|(?<=SECRET_STRING)/)[0]}\n${errorMessage(error)}`;
      const message = `Statement ${at + 1} of ${statements.length} failed: ${problem}\nCorrect that, and run the set-up again.`;
      if (isOptional && error instanceof SnowflakeError) refused.push(problem);
      else throw new Error(message, { cause: error });
    }
  }
  return refused;
}
