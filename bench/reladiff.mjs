import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { root, run, secondsOf } from './measure.mjs';

const PACKAGES = ['reladiff[duckdb]==0.6.0', 'duckdb==1.5.6', 'psycopg2-binary==2.9.10'];

/** The seconds that reladiff takes to compare the tables `before` and `after`. The first column is their key. */
export function reladiff(url, [key, ...columns]) {
  const folder = join(root, '.cache/reladiff');
  if (!existsSync(folder)) run('python3', ['-m', 'venv', folder]);
  run(join(folder, 'bin/pip'), ['install', '--quiet', ...PACKAGES]);
  const compared = columns.flatMap((name) => ['-c', name]);
  return secondsOf(() =>
    run(join(folder, 'bin/reladiff'), [url, 'before', 'after', '-k', key, ...compared, '--stats']),
  );
}
