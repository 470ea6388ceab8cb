// Runs midwatch's own DuckDB for engines.ts. The argument is its package.
import { createInterface } from 'node:readline';
import { errorMessage } from '../../../lib/util/errors.js';
import { FullDisk } from '../../../lib/util/full-disk.js';
import { requestSchema } from './engines.js';
import { DuckdbSession, loadApi } from './session.js';

const [PACKAGE = ''] = process.argv.slice(2);
const sessions = new Map<number, DuckdbSession>();
const { signal } = new AbortController();

async function handle(line: string): Promise<unknown> {
  const request = requestSchema.parse(JSON.parse(line));
  const session = sessions.get(request.id);
  if (request.do === 'run') return session?.run(request.sql);
  if (request.do === 'query') return session?.query(request.sql, request);
  if (request.do === 'open')
    sessions.set(request.id, await DuckdbSession.open(request.file, signal, PACKAGE));
  else if (sessions.delete(request.id)) session?.close();
  return undefined;
}

console.log(JSON.stringify({ version: (await loadApi(PACKAGE)).version().replace(/^v/, '') }));
// stdin closes when the parent exits. `exit` would wait for a running query.
const lines = createInterface({ input: process.stdin }).on('close', () =>
  process.kill(process.pid, 'SIGKILL'),
);
for await (const line of lines) {
  const answer = await handle(line).then(
    (result) => ({ result }),
    (error: unknown) => ({
      error: error instanceof FullDisk ? 'ENOSPC: the disk is full' : errorMessage(error),
    }),
  );
  console.log(JSON.stringify(answer));
}
