import { createInterface } from 'node:readline';
import type { Duplex } from 'node:stream';
import { z } from 'zod';
import { messageOf, UsageError } from '../../../lib/util/errors.js';
import { SqlError } from '../../sandbox/warehouse.js';
import type { Adapter } from './adapter.js';

const statementSchema = z.object({ sql: z.string(), is_first: z.boolean() });
const rowsSchema = z.union([
  z.object({ rows: z.array(z.array(z.string().nullable())) }),
  z.object({ error: z.string() }),
]);

/** Answers worker.py with what to run in place of each statement, until it exits. */
export async function serveGate(
  channel: Duplex,
  adapter: () => Adapter | undefined,
  fail: (error: UsageError) => void,
): Promise<void> {
  const lines = createInterface({ input: channel })[Symbol.asyncIterator]();
  const send = (message: object) => channel.write(`${JSON.stringify(message)}\n`);

  async function ask(sql: string) {
    send({ query: sql });
    const answer = rowsSchema.parse(JSON.parse(String((await lines.next()).value)));
    if ('error' in answer) throw new SqlError(answer.error);
    return answer.rows;
  }

  for await (const line of lines) {
    try {
      const { sql, is_first } = statementSchema.parse(JSON.parse(line));
      const statements = await adapter()?.admit?.(sql, is_first, ask);
      send(statements ? { statements } : { error: 'This command may not use a warehouse.' });
    } catch (error) {
      if (error instanceof UsageError) fail(error);
      send({ error: messageOf(error).replace(/^Database Error\n/, '') });
    }
  }
}
