// The parts of a template that one run may not render, read from its text alone.
import { isString, parseTags, type Tag } from '../../sql/jinja-tags.js';
import { normalizeCode } from './change.js';

export interface Branch {
  /** Its conditions and its own code, without the branches inside it. */
  key: string;
  /** The tag that opens it, as written. */
  tag: string;
  /** The offset of its first character. */
  start: number;
  /** The macro that it is in. */
  macro?: string;
}

/** What can differ between this run and another. */
const ENVIRONMENT = /^(target|var|env_var|flags|invocation_args_dict|run_started_at|datetime)$/;
/** Both sides of the first run in every build. An incremental model's two queries are checked by themselves. */
const ALWAYS_RENDERED = /^(not )?(execute|is_incremental \( \))$/;
const ONLY_REPORTS = /^(exceptions|log|print)$/;
const WRITES =
  /\b(insert\s+(into|overwrite)|update\s+\S|delete\s+from|merge\s+into|truncate|drop[\s_]|alter\s|create[\s_]|rename_relation|grant\s|revoke\s|copy\s|call\s)/i;
const RUNS_SQL =
  /\b(run_query|statement|run_hooks)\s*\(|\badapter\.(execute|add_query|(drop|truncate|rename|create)_\w+)/;

/** The bodies of `if`, `elif`, `else` and `for` that hold code. */
export function listBranches(source: string): Branch[] {
  const branches: Branch[] = [];
  /** For each open block: its conditions so far, and its current branch. */
  const open: { conditions: string[]; tag: Tag; code: string }[] = [];
  let macro: string | undefined;
  let from = 0;
  for (const tag of parseTags(source)) {
    const { statement, tokens, start, end } = tag;
    const isBoundary = /^(if|for|elif|else|endif|endfor)$/.test(statement);
    const isSilent = ONLY_REPORTS.test(tokens[0] ?? '') && /^(do)?$/.test(statement);
    const block = open.at(-1);
    if (block) block.code += source.slice(from, isBoundary || isSilent ? start : end);
    from = end;
    if (statement === 'macro' || statement === 'endmacro') macro = tokens[0];
    if (!isBoundary) continue;
    const opens = statement === 'if' || statement === 'for';
    if (block && !opens) {
      const code = normalizeCode(block.code);
      const key = JSON.stringify([open.map(({ conditions }) => conditions), code]);
      const isExempt = block.conditions.every((each) => each === '' || ALWAYS_RENDERED.test(each));
      if (code && !isExempt)
        branches.push({
          key,
          tag: source.slice(block.tag.start, block.tag.end),
          start: block.tag.end,
          macro,
        });
      open.pop();
    }
    const earlier = opens ? [] : (block?.conditions ?? []);
    if (!statement.startsWith('end'))
      open.push({ conditions: [...earlier, tokens.join(' ')], tag, code: '' });
  }
  return branches;
}

/** The tags that decide something by the target, a variable or the clock. One run takes only one of their paths. */
export function listEnvironmentChoices(source: string): string[] {
  return parseTags(source)
    .filter(({ statement, tokens }) => {
      const chooses = /^(el)?if$/.test(statement) || tokens.some((token) => /^(if|[=!]=)$/.test(token));
      return chooses && tokens.some((token) => ENVIRONMENT.test(token));
    })
    .map(({ statement, tokens }) =>
      [statement, ...tokens.map((token) => (isString(token) ? `'${token.slice(1, -1)}'` : token))]
        .join(' ')
        .trim(),
    );
}

/** The Jinja of a template that runs statements of its own, if any of those can write. */
export function findWritingJinja(source: string): string | undefined {
  if (!RUNS_SQL.test(source)) return undefined;
  const jinja = parseTags(source)
    .filter(({ tokens }) => tokens[0] !== 'config')
    .map(({ tokens, body }) => `${tokens.join(' ')} ${normalizeCode(body)}`)
    .filter((text) => WRITES.test(text));
  return jinja.length > 0 ? jinja.join('\n') : undefined;
}
