// pg_dump and pg_restore, from the folder of the copy's own server.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { createWriteStream, existsSync } from 'node:fs';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { pipeline } from 'node:stream/promises';
import { UsageError } from '../../../../lib/util/errors.js';
import { clip } from '../../../../lib/util/text.js';
import type { Binaries } from '../../../../lib/warehouses/postgres/binaries.js';
import type { Login } from '../../../../lib/warehouses/postgres/location.js';
import { countBytes } from './copy-rows.js';

const LEFT_OUT = ['blobs', 'publications', 'subscriptions', 'security-labels'];
/** A table that is there without its rows would be read as empty. */
const LOST_ROWS = /COPY failed|Command was: (COPY|TRUNCATE)|could not read|No space left/;

export class Dumps {
  constructor(
    private readonly binaries: Binaries,
    private readonly signal: AbortSignal,
  ) {}

  static check({ folder, major }: Binaries, productionMajor: number): void {
    if (major < productionMajor)
      throw new UsageError(
        `A drill copies production with pg_dump, which must be of version ${productionMajor} or later, and the newest server here is ${major}. Install it (\`apt-get install postgresql-${productionMajor}\`).`,
      );
    if (!['pg_dump', 'pg_restore'].every((name) => existsSync(join(folder, name))))
      throw new UsageError(
        `A drill needs pg_dump and pg_restore in ${folder}. Install them (\`apt-get install postgresql-client-${major}\`).`,
      );
  }

  /** `onBytes` may throw, to stop it. It writes to a pipe, so it ends even if this process is killed. */
  async write(
    login: Login,
    file: string,
    args: string[] = [],
    onBytes?: (bytes: number) => void,
  ): Promise<void> {
    const { child, ended } = this.start('pg_dump', login, [
      '--format=custom',
      '--compress=0',
      ...LEFT_OUT.map((kind) => `--no-${kind}`),
      ...(login.role ? [`--role=${login.role}`] : []),
      ...args,
    ]);
    const written = pipeline(child.stdout, countBytes(onBytes), createWriteStream(file, { mode: 0o600 }));
    await Promise.allSettled([written, ended]);
    const [, { code, errors }] = await Promise.all([written, ended]);
    if (code !== 0)
      throw new UsageError(`The drill could not copy ${login.database}. ${clip(errors.trim(), 500)}`);
  }

  /** Returns the errors of the objects that it could not create. */
  async restore(login: Login, file: string): Promise<string[]> {
    const { ended } = this.start('pg_restore', login, [
      // With several jobs it loads each table in the transaction that empties it, and only then do rows keep their order.
      '--jobs=2',
      '--no-data-for-failed-tables',
      ...['owner', 'privileges', 'tablespaces', 'table-access-method'].map((kind) => `--no-${kind}`),
      // The name comes from PGDATABASE, where it cannot be read as a connection string.
      '--dbname=',
      file,
    ]);
    const { code, errors } = await ended;
    if (LOST_ROWS.test(errors) || (code !== 0 && !errors.includes('errors ignored on restore')))
      throw new UsageError(
        `The drill could not load its copy: ${clip(errors.split('\n').find((line) => line.includes('error:')) ?? errors, 500)}`,
      );
    return Array.from(errors.matchAll(/ERROR: +(.*)/g), ([, message = '']) => message);
  }

  private start(program: string, login: Login, args: string[]) {
    const { host = process.env.PGHOST ?? 'localhost', role: _, ...rest } = login;
    const given = Object.entries({ host, ...rest }).flatMap(([key, value]) =>
      value === undefined ? [] : [[`PG${key.toUpperCase()}`, String(value)] as const],
    );
    // Only what the drill's own client reads too, so that both reach the same server.
    const inherited = Object.entries(process.env).filter(
      ([name]) =>
        /^(HOME|PG(PORT|USER|PASSWORD|PASSFILE))$/.test(name) ||
        (name.startsWith('PGSSL') && login.sslmode !== 'disable'),
    );
    const child = spawn(join(this.binaries.folder, program), ['--no-password', ...args], {
      env: {
        ...Object.fromEntries([...inherited, ...given]),
        PGAPPNAME: 'midwatch',
        PGCONNECT_TIMEOUT: '15',
        LC_ALL: 'C',
      },
      signal: this.signal,
    });
    const ended = Promise.all([text(child.stderr), once(child, 'close')]).then(([errors]) => ({
      code: child.exitCode,
      errors,
    }));
    return { child, ended };
  }
}
