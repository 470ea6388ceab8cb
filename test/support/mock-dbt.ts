import { chmodSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { tempDir } from './repo.js';

/** A dbt whose commands are this shell script. midwatch runs dbt through the Python that stands beside it. */
export function mockDbt(script: string): string {
  const real = join(dirname(process.env.MIDWATCH_DBT ?? ''), 'python');
  const python = `#!/bin/sh\ncase "$1" in */dbt/worker.py) ;; *) exec '${real}' "$@" ;; esac\n${script}\n`;
  const bin = tempDir({ dbt: '#!/bin/sh\n', python });
  chmodSync(join(bin, 'python'), 0o755);
  return join(bin, 'dbt');
}
