// A pipeline's `warehouse` setting, and the variables that complete it.

export const URL_VARIABLE = 'MIDWATCH_POSTGRES_URL';
export const LOCATION_FORMAT = 'postgres://USER@HOST/DATABASE';

/** Where a database is and how to log in, in libpq's terms. A driver's default fills what is absent. */
export interface Login {
  host?: string;
  port?: number;
  user?: string;
  password?: string;
  database?: string;
  sslmode?: string;
  sslrootcert?: string;
  sslcert?: string;
  sslkey?: string;
  /** Such as `-c search_path=marts`. */
  options?: string;
  /** To switch to after logging in. */
  role?: string;
}

const PARAMETERS = ['host', 'user', 'password', 'sslmode', 'sslrootcert', 'sslcert', 'sslkey', 'options'];

export const isOnPostgres = (warehouse: string) => /^postgres(ql)?:/i.test(warehouse);

/** A libpq URL with one host. Absent when it is not one. */
export function parseUrl(text: string): Login | undefined {
  // A URL may name a user and no host, which `URL` refuses.
  const url = URL.parse(text.trim().replace(/^(\w+:\/\/[^/]*@)(?=[/?]|$)/, '$1-'));
  if (!url || !/^postgres(ql)?:\/\//.test(url.href) || url.hostname.includes(',')) return undefined;
  const host = url.hostname.replace(/^-$|^\[|\]$/g, '');
  const parts = { host, user: url.username, password: url.password, database: url.pathname.slice(1) };
  try {
    const given = [
      ...Object.entries(parts).map(([key, value]) => [key, decodeURIComponent(value)] as const),
      ...[...url.searchParams].filter(([key]) => PARAMETERS.includes(key)),
    ];
    const port = Number(url.searchParams.get('port') ?? url.port) || undefined;
    return { ...Object.fromEntries(given.filter(([, value]) => value)), ...(port && { port }) };
  } catch {
    return undefined;
  }
}

/** A URL, or `postgres:DATABASE` with an optional `.SCHEMA`, whose login comes from elsewhere. */
export function parseLocation(
  warehouse: string,
): { login: Login; database: string; schema?: string } | undefined {
  const [, name, schema] = /^\w+:([^./:@]+)(?:\.([^./:@]+))?$/.exec(warehouse) ?? [];
  if (name) return { login: {}, database: name, schema };
  const login = parseUrl(warehouse);
  return login?.database ? { login, database: login.database } : undefined;
}

export function findLocationProblem(warehouse: string): string | undefined {
  const location = parseLocation(warehouse);
  if (!location) return `must be ${LOCATION_FORMAT} with one host, or postgres:DATABASE.SCHEMA.`;
  return location.login.password
    ? `holds a password, which would be stored with each run. Remove it, and set PGPASSWORD or ${URL_VARIABLE}.`
    : undefined;
}
