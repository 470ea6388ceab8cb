// Diagnoses the failures whose error is enough, so that they need no Job.
import { parseQualifiedName } from '../../../lib/warehouses/snowflake/names.js';
import type { Conclusion } from '../../incidents/trigger.js';
import { formatName } from './account.js';
import type { Execution } from './history.js';
import type { ListedObject } from './watched.js';

/** The histories give no SQLSTATE. */
const SQL_STATES: Record<string, string> = {
  '000606': '57P03',
  '000630': '57014',
  '000904': '42000',
  '001003': '42000',
  '002023': '22000',
  '002028': '42601',
  '002057': '42601',
  '003001': '42501',
  '090073': '22000',
  '100035': '22007',
  '100038': '22018',
  '100051': '22012',
  '100072': '22000',
  '100078': '22000',
  '100090': '42P18',
};

function errorCode({ code }: Execution): string {
  return code && /^\d+$/.test(code) ? code.padStart(6, '0') : (code ?? '');
}

export function formatError(failed: Execution): string {
  const code = errorCode(failed);
  const state = SQL_STATES[code];
  const message = failed.message?.trim() || `The ${failed.kind} failed, and Snowflake gave no message.`;
  return code ? `${code}${state ? ` (${state})` : ''}: ${message}` : message;
}

interface Rule {
  codes: string[];
  /** For an error that a procedure has wrapped in a code of its own. */
  message: RegExp;
  conclude(failed: Execution, object: ListedObject | undefined): Conclusion;
}

const transient = (title: string, root_cause: string) => (failed: Execution) => ({
  outcome: 'retry' as const,
  title: `${failed.node} ${title}`,
  root_cause,
  next_step:
    failed.kind === 'task' ? 'Run it again, or wait for its next run.' : 'Wait for its next refresh.',
});

/** 002003 is not here: an object that is missing and one that is forbidden look alike, so a Job investigates. */
const RULES: Rule[] = [
  {
    codes: ['000630'],
    message: /Statement reached its statement or warehouse timeout/,
    conclude: transient('timed out', 'It reached its timeout, which a busy warehouse can cause.'),
  },
  {
    codes: ['000625'],
    message: /number of waiters for this lock exceeds|has locked table .* in transaction/,
    conclude: transient('waited too long for a lock', 'Another transaction held a lock that it needed.'),
  },
  {
    codes: ['000603'],
    message: /SQL execution internal error/,
    conclude: transient('hit an internal error in Snowflake', 'Snowflake reported an internal error.'),
  },
  {
    codes: ['090073'],
    message: /cannot be resumed because resource monitor/,
    conclude: (failed) => ({
      outcome: 'escalate',
      title: `${failed.node} is out of credits`,
      root_cause: "Its warehouse's resource monitor has reached its quota.",
      next_step: 'Have an account administrator raise the quota, or wait until it resets.',
      command: `ALTER RESOURCE MONITOR ${extractName(/resource monitor '([^']+)'/i, failed) ?? '<MONITOR>'} SET CREDIT_QUOTA = <CREDITS>;`,
    }),
  },
  {
    codes: [],
    message: /EXECUTE (MANAGED )?TASK privilege must be granted/,
    conclude: (failed, object) =>
      needsGrant(failed, object, `${/EXECUTE (MANAGED )?TASK/.exec(failed.message ?? '')?.[0]} ON ACCOUNT`),
  },
  {
    codes: ['000606'],
    message: /No active warehouse selected|USAGE privilege on the task's warehouse must be granted/,
    conclude(failed, object) {
      const warehouse = object?.warehouse ? formatName(object.warehouse) : '<WAREHOUSE>';
      return needsGrant(failed, object, `USAGE ON WAREHOUSE ${warehouse}`);
    },
  },
  {
    codes: ['003001'],
    message: /Insufficient privileges to operate on/,
    conclude: (failed, object) => needsGrant(failed, object, inferMissingPrivilege(failed)),
  },
];

export function triage(failed: Execution, object?: ListedObject): Conclusion | undefined {
  const code = errorCode(failed);
  // A row value may hold any text, so only the message before the first value is matched.
  const [beforeValues = ''] = (failed.message ?? '').split(
    /\b(?:value|String|Timestamp|Date|Time|parse) ['"]|Row Values:/,
  );
  const rule =
    RULES.find(({ codes }) => codes.includes(code)) ?? RULES.find((one) => one.message.test(beforeValues));
  return rule?.conclude(failed, object);
}

function needsGrant(failed: Execution, object: ListedObject | undefined, privilege: string): Conclusion {
  const role = object?.owner ? formatName(object.owner) : '<ITS OWNER>';
  const isInProcedure =
    /^\s*call\b/i.test(failed.query_text ?? '') &&
    /Uncaught exception|stored procedure/i.test(failed.message ?? '');
  const caveat = isInProcedure
    ? " If the procedure has owner's rights, grant it to the procedure's owner instead."
    : '';
  return {
    outcome: 'escalate',
    title: `${failed.node} lacks a privilege`,
    root_cause: `The ${failed.kind} runs as role ${role}, which Snowflake refused. No change to the code can fix that.`,
    next_step: privilege.startsWith('OWNERSHIP')
      ? 'Only its owner can replace or alter that object. Have an administrator check who should own it.'
      : 'Have an administrator check that the role should have this, then grant it.' + caveat,
    command: `GRANT ${privilege} TO ROLE ${role}${privilege.startsWith('OWNERSHIP') ? ' COPY CURRENT GRANTS' : ''};`,
  };
}

/** A person will paste it, so nothing but a name is taken from a message. */
function extractName(pattern: RegExp, { message }: Execution): string | undefined {
  const parts = parseQualifiedName(pattern.exec(message ?? '')?.[1] ?? '');
  return parts && formatName(...parts);
}

/** As Snowflake names it, or else as the task's own statement implies. */
function inferMissingPrivilege(failed: Execution): string {
  const message = failed.message ?? '';
  const [, privilege, on] = /must have ([A-Z ]{1,40}) granted on ([A-Z ]{1,30}?) \S+$/m.exec(message) ?? [];
  const named = extractName(/ granted on [A-Z ]+ (\S+?)\.?$/m, failed);
  if (privilege && named) return `${privilege} ON ${on} ${named}`;

  const kind = /operate on ([a-z_ ]{1,30}) '/i.exec(message)?.[1]?.toUpperCase().replaceAll('_', ' ');
  const name = extractName(/operate on [\w ]+ '([^']+)'/i, failed);
  if (!kind || !name) return '<PRIVILEGE> ON <OBJECT>';
  const sql = (failed.query_text ?? '').replace(/--.*|\/\*[^]*?\*\/|'(?:[^'\\]|\\.)*'/g, ' ').trim();
  const [, verb = '', created, target = ''] =
    /^(\w+)\s+(?:or\s+replace\s+|overwrite\s+|transient\s+|secure\s+|into\s+|from\s+)*(?:(dynamic\s+table|table|view|schema)\s+)?(?:if\s+(?:not\s+)?exists\s+)?([\w$."]*)/i.exec(
      sql,
    ) ?? [];
  const action = verb.toUpperCase();
  const creation = action === 'CREATE' && created && `CREATE ${created.toUpperCase().replace(/\s+/, ' ')}`;
  // A message gives only the last part of a name. The rest is the statement's, or the task's own.
  const written = parseQualifiedName(target) ?? [];
  const location = [failed.database_name ?? '', failed.schema_name ?? ''];
  const full = [...location.slice(0, 3 - written.length), ...written];
  const depth = { DATABASE: 1, SCHEMA: 2 }[kind] ?? 3;
  const isTarget = written.length > 0 && formatName(full[depth - 1] ?? '') === name.split('.').at(-1);
  if (kind === 'ACCOUNT') return '<PRIVILEGE> ON ACCOUNT';
  const object = `${kind} ${isTarget ? formatName(...full.slice(0, depth)) : name}`;
  if (depth < 3)
    return `${creation || (written.length > 0 && action !== 'CALL' ? 'USAGE' : '<PRIVILEGE>')} ON ${object}`;
  if (isTarget) return `${inferWritePrivileges(action, sql)} ON ${object}`;
  const isPlain = failed.kind === 'dynamic table' || /^(INSERT|UPDATE|DELETE|MERGE|CREATE)$/.test(action);
  return `${isPlain && /TABLE|VIEW|STREAM/.test(kind) ? 'SELECT' : '<PRIVILEGE>'} ON ${object}`;
}

function inferWritePrivileges(action: string, sql: string): string {
  if (action === 'MERGE') {
    const clauses = ['INSERT', 'UPDATE', 'DELETE'].filter((verb) =>
      new RegExp(`\\bthen\\s+${verb}`, 'i').test(sql),
    );
    return clauses.join(', ') || '<PRIVILEGE>';
  }
  if (/^insert\s+overwrite/i.test(sql)) return 'INSERT, DELETE';
  if (/^(CREATE|ALTER|DROP)$/.test(action)) return 'OWNERSHIP';
  return /^(INSERT|UPDATE|DELETE|TRUNCATE)$/.test(action) ? action : '<PRIVILEGE>';
}
