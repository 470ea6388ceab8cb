import type { Kysely } from 'kysely';
import { orFullDisk } from '../../lib/util/full-disk.js';
import { stateFolder } from '../config/home.js';
import { LocalLauncher } from '../launchers/local/local-launcher.js';
import { openStore } from '../store/open-store.js';
import { RunStore } from '../store/run-store.js';
import type { Tables } from '../store/tables.js';
import { Dispatcher, type DispatcherOptions } from './dispatcher.js';

/** Runs `use` with a temporary dispatcher whose Jobs are child processes. It has no queue. */
export async function withLocalDispatcher<T>(
  use: (dispatcher: Dispatcher, store: RunStore, db: Kysely<Tables>) => Promise<T>,
  onEvent?: DispatcherOptions['onEvent'],
): Promise<T> {
  const db = await openStore().catch(rethrowExplained);
  try {
    const store = new RunStore(db);
    const dispatcher = new Dispatcher({
      store,
      onEvent,
      launcher: (listener) => new LocalLauncher(listener, stateFolder('scratch')),
    });
    // Ends and cleans up the runs of a killed process, so that no command shows them as running.
    await dispatcher.reconcile();
    return await use(dispatcher, store, db);
  } catch (error) {
    return await rethrowExplained(error);
  } finally {
    await db.destroy();
  }
}

/** SQLite does not name its file, and may call a full disk an I/O error. */
async function rethrowExplained(error: unknown): Promise<never> {
  throw await orFullDisk(error, stateFolder());
}
