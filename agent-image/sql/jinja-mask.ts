// Jinja is never run. It is blanked or masked in place, so every offset in the SQL is an offset in the file.
import { calleeName, isSetBlock, isString, parseTags, type Tag } from './jinja-tags.js';
import { type TableCall, tableCallIn } from './table-calls.js';

/** A letter that no SQL uses. A stand-in starts and ends with it, and `{{ name }}_total` stays one word. */
export const MASK = '\u01C2';

interface Span {
  start: number;
  end: number;
}

/** The word in the place of a `{{ }}`. */
export interface StandIn extends Span {
  /** Unique in the file, and in lower case. */
  name: string;
  /** A `value` renders as one value, as `var()` does. A `macro` may render as anything. */
  kind: 'ref' | 'source' | 'this' | 'value' | 'macro';
  /** For a `ref` or a `source`. */
  call?: TableCall;
}

/** A span where the SQL that runs may differ from the masked SQL. */
export interface JinjaGap extends Span {
  /** An `optional` block was read, but may be left out. A `value` renders as one value. */
  kind: 'optional' | 'value' | 'unknown';
}

export interface Masked {
  sql: string;
  standIns: StandIn[];
  /** Without any, `sql` is what runs, but for the names of its tables. */
  gaps: JinjaGap[];
  /** The text that only an incremental run has. */
  incremental: Span[];
  /** What is sure to render as nothing: `config()`, and the tags and branches that `isIncremental` settles. */
  silent: Span[];
  /** Why Jinja would refuse the template. The rest is then not to be relied on. */
  error?: { message: string; at: number };
}

export interface MaskOptions {
  /** The value of each condition that cannot be worked out. True by default. */
  assumed?: boolean;
  /** Settles `if is_incremental()`, which is then no gap. */
  isIncremental?: boolean;
  /** The text's tags, if the caller has them. */
  tags?: Tag[];
}

interface Block {
  tag: Tag;
  isOn: boolean;
  wasOn: boolean;
  hasElse: boolean;
  /** Its conditions so far are known, not assumed. */
  isSettled: boolean;
  branchStart: number;
  isIncrementalBranch: boolean;
}

const HIDDEN_BLOCKS = ['macro', 'call'];
const PLAIN_BLOCKS = ['snapshot', 'test', 'with'];
const VARYING_BLOCKS = ['if', 'for', 'filter'];
const BLOCKS = [...HIDDEN_BLOCKS, ...PLAIN_BLOCKS, ...VARYING_BLOCKS];
const SILENT_CALL = /^(config|log|print|exceptions\.\w+)$/;
const VALUE_CALL =
  /^(var|env_var|run_started_at.*|invocation_id|dbt\.(?!date_spine|generate_series|except|intersect|listagg|any_value|bool_or)\w+|dbt_utils\.((generate_)?surrogate_key|safe_\w+))$/;

/** One possible rendering of a template, in which each loop runs once. It accepts any text. */
export function maskJinja(text: string, options: MaskOptions = {}): Masked {
  const masked: Masked = { sql: '', standIns: [], gaps: [], incremental: [], silent: [] };
  const open: Block[] = [];
  let sql = '';
  for (const tag of options.tags ?? parseTags(text)) {
    const { statement, start, end } = tag;
    const between = text.slice(sql.length, start);
    const isShown = open.every(({ isOn }) => isOn);
    sql += isShown ? between : blank(between.length);
    if (!tag.closed) masked.error ??= { message: 'a Jinja tag is not closed', at: start };
    if (BLOCKS.includes(statement) || isSetBlock(tag)) open.push(openBlock(tag, options, masked));
    else if (/^(elif$|else$|end)/.test(statement)) endBranch(open, tag, options, masked);
    else if (statement === '' && calleeName(tag) === 'config') masked.silent.push({ start, end });
    sql += statement === '' && isShown ? standIn(tag, text, masked) : blank(end - start);
  }
  const unclosed = open.at(-1)?.tag;
  if (unclosed)
    masked.error ??= { message: `Jinja's \`${unclosed.statement}\` is not closed`, at: unclosed.start };
  return { ...masked, sql: withoutComments(sql + text.slice(sql.length)) };
}

/** The masked SQL for a warehouse to parse, since some allow only ASCII in a name. */
export const withPlainNames = ({ sql }: Masked) => sql.replaceAll(MASK, 'j');

function openBlock(tag: Tag, options: MaskOptions, masked: Masked): Block {
  const { statement, start, end } = tag;
  const isIf = statement === 'if';
  const settled = isIf ? settledCondition(tag, options) : undefined;
  const isHidden = HIDDEN_BLOCKS.includes(statement) || isSetBlock(tag);
  const isOn = isIf ? (settled ?? assumedCondition(tag, options)) : !isHidden;
  const isSettled = settled !== undefined;
  if (isSettled) masked.silent.push({ start, end });
  const isIncrementalBranch = isIf && asksIncremental(tag) === true;
  return { tag, isOn, wasOn: isOn, hasElse: false, isSettled, branchStart: end, isIncrementalBranch };
}

/** At an `elif`, an `else` or the end of a block. */
function endBranch(open: Block[], tag: Tag, options: MaskOptions, masked: Masked): void {
  const { statement, start, end } = tag;
  const block = open.at(-1);
  if (!block) {
    masked.error ??= { message: `\`${statement}\` has no block to end`, at: start };
    return;
  }
  if (block.isIncrementalBranch && block.isOn)
    masked.incremental.push({ start: block.branchStart, end: start });
  block.isSettled &&= statement !== 'elif' || block.wasOn;
  if (block.isSettled) masked.silent.push({ start: block.isOn ? start : block.branchStart, end });
  if (statement.startsWith('end')) {
    open.pop();
    const isOptional = block.tag.statement === 'if' && block.wasOn && !block.hasElse;
    // A `call` block renders as whatever its macro makes of it.
    const varies = [...VARYING_BLOCKS, 'call'].includes(block.tag.statement) && !isStatementCall(block.tag);
    if (varies && !block.isSettled && open.every(({ isOn }) => isOn))
      masked.gaps.push({ kind: isOptional ? 'optional' : 'unknown', start: block.tag.start, end });
    return;
  }
  block.isOn = !block.wasOn && (statement === 'else' || assumedCondition(tag, options));
  block.wasOn ||= block.isOn;
  block.hasElse = true;
  block.branchStart = end;
  block.isIncrementalBranch = block.tag.tokens.join(' ') === 'not is_incremental ( )';
}

/** dbt's `call statement(...)` runs its own query, and renders as nothing. */
const isStatementCall = (tag: Tag) => tag.statement === 'call' && calleeName(tag) === 'statement';

const blank = (length: number) => ' '.repeat(length);

function withoutComments(sql: string): string {
  return sql.replace(/\{#[^]*?(?:#\}|$)|\{%[-+]?\s*(?:end)?raw\s*[-+]?%\}/g, ({ length }) => blank(length));
}

function standIn(tag: Tag, text: string, { standIns, gaps }: Masked): string {
  const { start, end, tokens } = tag;
  const callee = calleeName(tag);
  // A separator, as in `{{ ',' if not loop.last }}`.
  const isSeparator = isString(tokens[0]) && tokens[1] === 'if' && tokens.includes('loop');
  if (SILENT_CALL.test(callee) || isSeparator) return blank(end - start);
  const call = tableCallIn(tag);
  const kind = call?.by ?? (callee === 'this' ? 'this' : VALUE_CALL.test(callee) ? 'value' : 'macro');
  if (kind === 'value' || kind === 'macro')
    gaps.push({ kind: kind === 'value' ? 'value' : 'unknown', start, end });
  // A table's name starts with a quote, so `join{{ ref('a') }}` is two words.
  const space = call && /\w/.test(text[start - 1] ?? '') ? ' ' : '';
  const length = end - start - space.length;
  const name = (MASK + standIns.length.toString(36)).padEnd(length, MASK).slice(0, length);
  standIns.push({ name, kind, call, start, end });
  return space + name;
}

function asksIncremental({ tokens }: Tag): boolean | undefined {
  const at = tokens.indexOf('is_incremental');
  return at < 0 ? undefined : tokens[at - 1] !== 'not';
}

function settledCondition(tag: Tag, { isIncremental }: MaskOptions): boolean | undefined {
  const isPlain = /^(not )?is_incremental \( \)$/.test(tag.tokens.join(' '));
  return isPlain && isIncremental !== undefined ? asksIncremental(tag) === isIncremental : undefined;
}

function assumedCondition(tag: Tag, { assumed = true }: MaskOptions): boolean {
  const condition = tag.tokens.join(' ');
  if (/\bloop \. (last|first)\b/.test(condition)) return !/\bnot\b|false/i.test(condition);
  if (condition.startsWith('loop . index')) return condition.includes('==');
  return asksIncremental(tag) === false ? !assumed : assumed;
}
