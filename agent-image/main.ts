import { ipcChannel } from './ipc-channel.js';
import { runStage } from './run-stage.js';

const exitCode = await runStage(await ipcChannel(), {
  checkout: async () => (await import('./stages/checkout.js')).checkout,
  repair: async () => (await import('./stages/repair.js')).repair,
  publish: async () => (await import('./stages/publish.js')).publish,
});
// An open socket or a hung query must not keep a finished stage alive.
process.exit(exitCode);
