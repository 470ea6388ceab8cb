import { assignmentSchema, receiptSchema } from '../../lib/contracts/stage-protocol.js';
import type { Channel } from './run-stage.js';

/** Long enough for git to remove its lock files. */
const ORPHAN_GRACE_MS = 1000;

/** The channel of a stage that the local launcher forked, as the leader of a process group. */
export async function ipcChannel(): Promise<Channel> {
  if (!process.send) throw new Error('Only the dispatcher can start a stage. Run `midwatch fix DIR`.');
  dieWithDispatcher();
  const assignment = assignmentSchema.parse(await new Promise((resolve) => process.once('message', resolve)));

  const waiting = new Map<number, (stored: boolean) => void>();
  let lastId = 0;
  process.on('message', (message) => {
    const { id, stored } = receiptSchema.parse(message);
    waiting.get(id)?.(stored);
    waiting.delete(id);
  });
  process.once('disconnect', () => waiting.forEach((resolve) => resolve(false)));

  return {
    assignment,
    send: (event) =>
      new Promise((resolve) => {
        waiting.set(++lastId, resolve);
        process.send?.({ id: lastId, event }, (error: Error | null) => error && resolve(false));
      }),
  };
}

/** A dispatcher that was killed cannot stop this stage and its dbt, so the stage does. */
function dieWithDispatcher(): void {
  process.once('disconnect', () => {
    process.kill(-process.pid, 'SIGTERM');
    setTimeout(() => process.exit(1), ORPHAN_GRACE_MS);
  });
  process.once('exit', () => {
    if (!process.connected) process.kill(-process.pid, 'SIGKILL');
  });
}
