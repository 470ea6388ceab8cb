// What a pipeline may set in the sandbox, whose configuration is locked.
import { isAtLeastVersion } from '../../../lib/util/versions.js';
import { unquoted } from '../../sql/file-uses.js';
import { literal } from '../../sql/names.js';
import { splitStatements } from '../../sql/statements/index.js';
import { is, sourceText, splice, toIdentifier, type Token, tokenSpan } from '../../sql/tokens.js';
import { type DuckdbConnection, queryRows } from './engine.js';

/** They change how fast a query runs, but not its result. */
const RESOURCES = /^(memory_limit|max_memory|(worker_)?threads|preserve_insertion_order)$/i;
const RESULTS =
  /^(timezone|calendar|default_(collation|null_order|order)|null_order|integer_division|ieee_\w+|old_implicit_casting|order_by_\w+|scalar_subquery_\w+|error_on_\w+|preserve_\w+|lambda_syntax|max_expression_depth|pivot_limit)$/i;
/** They concern a disk, a terminal or a network that the sandbox does not use. */
const NOT_NEEDED =
  /^((max_)?temp_directory(_size)?|checkpoint_threshold|wal_autocheckpoint|(en|dis)able_(print_)?progress_bar\w*|enable_(object|http_metadata|external_file)_cache|auto(install|load)_known_extensions|(s3|http|azure)_\w+)$/i;
const NETWORK_EXTENSION = /^(httpfs|https?|s3|aws|azure|motherduck|md|ui)$/i;

/** Whether the sandbox copies this setting. The others may hold credentials or paths. */
export function isCopiedSetting(setting: string): boolean {
  return RESOURCES.test(setting) || RESULTS.test(setting);
}

export function needsNetwork(extension: string): boolean {
  return NETWORK_EXTENSION.test(extension);
}

/** After these, SQL can access neither the network nor files outside the folders, and cannot undo that. */
export async function buildLockdown(
  connection: DuckdbConnection,
  version: string,
  folders: string[],
): Promise<string[]> {
  const list = (items: string[]) => `[${items.map(literal).join(', ')}]`;
  const rows = await queryRows(connection, 'select name from duckdb_settings()');
  const settings = rows.flat().filter(isCopiedSetting);
  return [
    ...(canAllowFolders(version) ? [`set allowed_directories = ${list(folders)}`] : []),
    ...(canAllowSettings(version) ? [`set allowed_configs = ${list(settings)}`] : []),
    'set enable_external_access = false',
    'set lock_configuration = true',
  ];
}

export const canAllowFolders = (version: string) => isAtLeastVersion(version, '1.2');
const canAllowSettings = (version: string) => isAtLeastVersion(version, '1.5');

/** The script without the statements that the lock would refuse, and that no result depends on. */
export function withoutNeedlessSettings(script: string, version: string): string {
  if (!/\b(set|reset|pragma|install|load|secret)\b/i.test(script)) return script;
  const splices = splitStatements(script, 'duckdb')
    .filter(
      (tokens) => isSkipped(tokens) || (RESOURCES.test(findSetting(tokens)) && !canAllowSettings(version)),
    )
    // Later errors keep their line numbers.
    .map((tokens) => ({
      ...tokenSpan(tokens),
      text: `select 1${sourceText(script, tokens).replace(/[^\n]/g, '')}`,
    }));
  return splice(script, splices);
}

/** Whether the sandbox always skips this statement. */
export function isSkipped(tokens: Token[]): boolean {
  const [verb] = tokens;
  const name = findSubject(tokens);
  if (is(verb, 'install') || (is(verb, 'force') && name === 'install')) return true;
  if (is(verb, 'load')) return needsNetwork(name);
  return is(verb, 'create', 'drop') ? name === 'secret' : NOT_NEEDED.test(findSetting(tokens));
}

function findSetting(tokens: Token[]): string {
  return is(tokens[0], 'set', 'reset', 'pragma') ? findSubject(tokens) : '';
}

export function findSubject([, ...rest]: Token[]): string {
  const subject = rest.find(
    (token) => !is(token, 'global', 'session', 'local', 'or', 'replace', 'persistent', 'temporary'),
  );
  return subject?.kind === 'string' ? unquoted(subject) : (toIdentifier(subject) ?? '');
}
