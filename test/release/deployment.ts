import { hash } from 'node:crypto';
import { cpSync } from 'node:fs';
import { join } from 'node:path';
import { startGitServer } from '../support/git-server.js';
import { tempDir, writeFiles } from '../support/repo.js';
import { type Pull, startGithub } from './github.js';
import { checkoutOf, warehouseOf } from './project.js';
import { rawStore } from './raw-store.js';
import type { Release } from './releases.js';

/** Any but an event's in a proof record, which a digest covers. */
const TIME = /\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z(?!","detail")/g;
/** When a Slack message was last edited. */
const MILLISECONDS = /(?<="at":)\d{13}/g;

/** Moves each time on by the dump's age, as if the release had stopped a moment ago. Nothing has then expired. */
export function asIfJustWritten(dump: string, writtenAt: string): string {
  const age = Date.now() - Date.parse(writtenAt);
  return dump
    .replace(TIME, (time) => new Date(Date.parse(time) + age).toISOString())
    .replace(MILLISECONDS, (time) => String(Number(time) + age));
}

/** The release's configuration, repository and warehouse at new addresses, with an empty store. */
export async function deploymentOf(release: Release, storeKind: string, pulls: Pull[] = []) {
  const [cwd, home, repos] = [tempDir(), tempDir(), tempDir()];
  const { git } = checkoutOf(release);
  const origin = join(repos, 'acme', 'analytics.git');
  git('clone', '--bare', '.', origin);
  const github_api = await startGithub(pulls, (branch) => git('-C', origin, 'rev-parse', branch));

  // The store keys a scan's memory by a hash of its address. This is how the release computes it.
  const hashOf = (...parts: unknown[]) => hash('sha256', JSON.stringify(parts));
  const scan_project = hashOf(`${github_api}/acme/analytics`, 'main', 'reports', true);
  const places: Record<string, string> = {
    github_api,
    git_server: await startGitServer(repos),
    warehouse: await warehouseOf(release),
    scan_project,
    scan_scope: hashOf('code-smells', scan_project),
  };
  const fill = (text: string) => text.replace(/@@(\w+)@@/g, (all, name: string) => places[name] ?? all);

  cpSync(release.path('deployment'), cwd, { recursive: true });
  writeFiles(cwd, { 'midwatch.json': fill(release.text('deployment/midwatch.json')) });
  const store = await rawStore(storeKind, home);
  const env = { ...store.env, GITHUB_TOKEN: 'a-token-for-the-mock' };
  return { cli: { cwd, home, env }, store, places, fill };
}
