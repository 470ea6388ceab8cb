import type { Config } from '../config/config.js';
import { stateFolder } from '../config/home.js';
import type { JobTokens } from '../store/job-tokens.js';
import type { JobListener, Launcher } from './launcher.js';
import { LocalLauncher } from './local/local-launcher.js';

export async function chooseLauncher(
  config: Config,
  tokenFor: JobTokens,
): Promise<(listener: JobListener) => Launcher> {
  const settings = config.kubernetes;
  if (!settings) return (listener) => new LocalLauncher(listener, stateFolder('scratch'));
  const { KubernetesLauncher } = await import('./kubernetes/kubernetes-launcher.js');
  return () => new KubernetesLauncher(settings, config, tokenFor);
}
