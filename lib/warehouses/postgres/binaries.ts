import { execFile } from 'node:child_process';
import { existsSync, readdirSync, realpathSync } from 'node:fs';
import { delimiter, dirname, join } from 'node:path';
import { promisify } from 'node:util';
import { UsageError } from '../../util/errors.js';

/** From this version on, a session's writes are counted as soon as it ends. */
const OLDEST_MAJOR = 15;
/** Where Debian, Red Hat, Alpine and Homebrew put each version, off the PATH. */
const VERSION_FOLDERS = [
  '/usr/lib/postgresql',
  '/usr',
  '/usr/libexec',
  '/opt/homebrew/opt',
  '/usr/local/opt',
];

export interface Binaries {
  folder: string;
  major: number;
}

/** The installed server that is nearest to production's major version: the same, else newer, else the newest. */
export async function findBinaries(productionMajor: number, env = process.env): Promise<Binaries> {
  const chosen = env.MIDWATCH_POSTGRES_BIN;
  const folders = chosen ? [chosen] : [...(env.PATH ?? '').split(delimiter), ...listVersionFolders()];
  const real = folders
    .filter((folder) => ['postgres', 'initdb'].every((name) => existsSync(join(folder, name))))
    .map((folder) => dirname(realpathSync(join(folder, 'postgres'))));
  const found = await Promise.all([...new Set(real)].map(readVersion));
  const usable = found.filter(({ major }) => major >= OLDEST_MAJOR).sort((a, b) => a.major - b.major);
  const nearest = usable.find(({ major }) => major >= productionMajor) ?? usable.at(-1);
  if (nearest) return nearest;
  const wanted = Math.max(productionMajor, OLDEST_MAJOR);
  throw new UsageError(
    `The sandbox needs the PostgreSQL server, ${OLDEST_MAJOR} or later, and \`postgres\` and \`initdb\` of such a version are not ${chosen ? `in ${chosen}` : 'installed'}. Install them (\`apt-get install postgresql-${wanted}\` or \`brew install postgresql@${wanted}\`), or set MIDWATCH_POSTGRES_BIN to their folder.`,
  );
}

function listVersionFolders(): string[] {
  return VERSION_FOLDERS.filter(existsSync).flatMap((parent) =>
    readdirSync(parent)
      .filter((name) => /^(pgsql-|postgresql@?)?\d+$/.test(name))
      .flatMap((name) => [join(parent, name, 'bin'), join(parent, name)]),
  );
}

async function readVersion(folder: string): Promise<Binaries> {
  const printed = await promisify(execFile)(join(folder, 'postgres'), ['--version']).catch(() => undefined);
  return { folder, major: Number(/\d+/.exec(printed?.stdout ?? '')?.[0]) };
}
