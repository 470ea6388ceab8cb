import { createContext, Script } from 'node:vm';

const MAX_SECONDS = 10;

const call = new Script('work()');
const context = createContext();

/** Some rules compare every join or column with every other. Only `vm` can interrupt such work; it isolates nothing here. */
export function inTime<T>(work: () => T): T | string {
  try {
    return call.runInContext(Object.assign(context, { work }), { timeout: MAX_SECONDS * 1000 }) as T;
  } catch (error) {
    if ((error as { code?: string }).code !== 'ERR_SCRIPT_EXECUTION_TIMEOUT') throw error;
    return `it took more than ${MAX_SECONDS} seconds`;
  }
}
