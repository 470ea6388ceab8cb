import { mkdirSync } from 'node:fs';
import { homedir } from 'node:os';
import { isAbsolute, join, resolve } from 'node:path';
import { errorMessage, UsageError } from '../../lib/util/errors.js';

/** A folder of midwatch's state, created if missing. It is private, since transcripts quote production's rows. */
export function stateFolder(name = ''): string {
  const { MIDWATCH_HOME, XDG_STATE_HOME = '' } = process.env;
  const xdg = isAbsolute(XDG_STATE_HOME) ? XDG_STATE_HOME : join(homedir(), '.local', 'state');
  const folder = resolve(MIDWATCH_HOME || join(xdg, 'midwatch'), name);
  try {
    mkdirSync(folder, { recursive: true, mode: 0o700 });
  } catch (error) {
    throw new UsageError(
      `Cannot keep state in ${folder} (${errorMessage(error)}). Set MIDWATCH_HOME to a writable folder.`,
    );
  }
  return folder;
}
