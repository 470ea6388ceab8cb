// What a copy of production takes from it, and the limits on making one.
import { z } from 'zod';
import { UsageError } from '../../util/errors.js';

const DEFAULT_MAX_COPY_MB = 2048;
const DEFAULT_LOCK_SECONDS = 10;

/** They only compute, although PostgreSQL does not mark them as trusted. No other untrusted extension is installed. */
export const SAFE_EXTENSIONS = [
  'postgis',
  'postgis_topology',
  'vector',
  'earthdistance',
  'hll',
  'h3',
  'pgrouting',
  'tdigest',
  'intagg',
  'moddatetime',
  'pg_uuidv7',
];

export function readCopyLimits(): { maxBytes: number; lockSeconds: number } {
  return {
    maxBytes: readNumber('MIDWATCH_POSTGRES_MAX_COPY_MB', DEFAULT_MAX_COPY_MB) * 1024 * 1024,
    lockSeconds: readNumber('MIDWATCH_POSTGRES_LOCK_SECONDS', DEFAULT_LOCK_SECONDS),
  };
}

function readNumber(variable: string, fallback: number): number {
  const { data } = z.coerce
    .number()
    .positive()
    .safeParse(process.env[variable]?.trim() || fallback);
  if (data === undefined) throw new UsageError(`${variable} must be a number above 0, such as ${fallback}.`);
  return data;
}
