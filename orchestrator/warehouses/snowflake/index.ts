import { DISPATCHER_KEY } from '../../../lib/warehouses/snowflake/access.js';
import { hasKey } from './account.js';
import { checkSnowflake } from './doctor.js';
import type { WatchContext } from './failures.js';
import { checkDispatcherLive } from './live.js';
import { Watcher } from './watcher.js';

function createWatcher(watch: WatchContext, env: NodeJS.ProcessEnv): Watcher | undefined {
  const { config, log } = watch;
  const isKeySet = hasKey(DISPATCHER_KEY, env);
  if (isKeySet && config.snowflake?.account) return new Watcher(watch, env);
  if (isKeySet || config.snowflake)
    log('warn', `Not watching Snowflake: that needs "snowflake.account" and ${DISPATCHER_KEY}`);
  return undefined;
}

export const snowflake = {
  checks: { snowflake: checkSnowflake },
  liveCheck: checkDispatcherLive,
  createWatcher,
};
