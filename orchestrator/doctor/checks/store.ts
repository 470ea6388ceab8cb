import { isFull } from '../../../lib/util/full-disk.js';
import { count } from '../../../lib/util/text.js';
import { stateFolder } from '../../config/home.js';
import { openStore } from '../../store/open-store.js';
import { countUndelivered } from '../../store/outbox.js';
import { type CheckResults, type Deployment, fail, failure, ok, warn } from '../check.js';

export async function* checkStore({ env }: Deployment): CheckResults {
  const [name, nextStep] = env.MIDWATCH_DATABASE_URL?.trim()
    ? ['PostgreSQL', 'Check MIDWATCH_DATABASE_URL, and that its user may create tables.']
    : ['SQLite', 'Check that MIDWATCH_HOME is a writable folder.'];
  try {
    // An open store can still be read on a full disk, and would pass.
    const home = name === 'SQLite' && stateFolder();
    if (home && (await isFull(home))) {
      yield fail(`The disk that holds ${home} is full.`, 'Free some space there, or move MIDWATCH_HOME.');
      return;
    }
    const db = await openStore();
    const waiting = await countUndelivered(db).finally(() => db.destroy());
    yield ok(`The ${name} store opens, and its schema is current.`);
    if (waiting > 0) {
      yield warn(
        `The outbox holds ${count(waiting, 'undelivered notice')}.`,
        'The log of `midwatch serve` says why.',
      );
    }
  } catch (error) {
    yield failure(name, nextStep)(error);
  }
}
