// Which statement of a procedure made its task fail. The task's own history has only the CALL.
import { z } from 'zod';
import { type Session, SnowflakeError } from './session.js';

const MAX_LENGTH = 2000;
const SECONDS = 120;
/** A CALL or a block fails with the error of the statement inside it. */
const WRAPPER = /^\s*(call|begin|declare|execute\s+immediate)\b/i;
/** Dynamic SQL can put a row's values into a statement. */
const COMMENT_OR_LITERAL =
  /(--.*|\/\/.*|\/\*[^]*?(?:\*\/|$))|("[^"]*")|'(?:[^'\\]|\\[^]|'')*(?:'|\\?$)|\$\$[^]*?(?:\$\$|$)|(?<![\w$])\d[\d.]*/g;

const querySchema = z.object({ query_text: z.string().nullable(), error_message: z.string() });

interface FailedCall {
  query_id: string;
  error: string;
}

/**
 * The statement, without its literals. `history` is a table expression with the columns of QUERY_HISTORY. Absent when
 * the history does not show it to this role.
 */
export async function queryFailedStatement(
  session: Session,
  history: string,
  { query_id, error }: FailedCall,
  signal?: AbortSignal,
): Promise<string | undefined> {
  const failures = await session
    .records(
      `with queries as (select query_id, session_id, query_text, error_message, start_time from ${history})
select left(query_text, ${MAX_LENGTH}) as query_text, error_message from queries
where error_message is not null and query_id <> ? and session_id = (select max(session_id) from queries where query_id = ?)
order by start_time desc limit 100`,
      querySchema,
      { binds: [query_id, query_id], seconds: SECONDS, signal },
    )
    .catch((problem: unknown) => (problem instanceof SnowflakeError ? [] : Promise.reject(problem)));
  // A handler may have caught an earlier failure, which is then not the one that ended the task.
  const oneLine = (text: string) => text.replace(/\s+/g, ' ').trim();
  const found = failures.find(
    ({ query_text, error_message }) =>
      query_text &&
      !WRAPPER.test(query_text) &&
      oneLine(error).includes(oneLine(error_message).slice(0, 200)),
  );
  const masked = found?.query_text?.replace(COMMENT_OR_LITERAL, (_, comment?: string, name?: string) =>
    comment ? ' ' : (name ?? '?'),
  );
  return masked && oneLine(masked);
}
