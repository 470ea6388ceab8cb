// The allowlist. New Jinja can refer only to data and call only known functions, so it cannot reach
// dbt's or Python's internals.
import * as dbt from './dbt-names.js';
import { isName, isString, splitAt } from '../sql/jinja-tags.js';

/** What a project can call besides dbt's own functions. */
export interface ProjectMacros {
  macros: ReadonlySet<string>;
  packages: ReadonlySet<string>;
}

export interface JinjaScope extends ProjectMacros {
  hasVariable(name: string): boolean;
}

const COLUMNS_CALL = 'adapter.get_columns_in_relation(';
const OPERATOR = /^([-+*/%~|.,:=<>()[\]{}]|[=!<>]=|\d\w*)$/;
/** A dunder, a nested tag, or an escape that could produce either. */
export const HIDDEN_CODE = /\b__\w+__\b|\{[{%]|\\[xuUN0-7]/;

/** The first forbidden thing in the expression, as a noun phrase, or `undefined`. */
export function findForbidden(tokens: string[], scope: JinjaScope): string | undefined {
  for (const [index, token] of tokens.entries()) {
    const forbidden = isName(token) ? checkName(tokens, index, scope) : checkToken(token, tokens[index + 1]);
    if (forbidden) return forbidden;
  }
  return undefined;
}

function checkToken(token: string, next?: string): string | undefined {
  if (isString(token))
    return HIDDEN_CODE.test(token) ? 'a string that contains code or an escape sequence' : undefined;
  if (!OPERATOR.test(token)) return `\`${token}\``;
  return next === '(' && /^[)\]}\d]/.test(token) ? 'a call of a computed value' : undefined;
}

function checkName(tokens: string[], index: number, scope: JinjaScope): string | undefined {
  const at = (offset: number) => tokens[index + offset] ?? '';
  const name = at(0);
  const isCall = at(1) === '(';
  const unless = (isAllowed: boolean, what = `\`${name}\``) => (isAllowed ? undefined : what);

  if (dbt.EFFECTS.has(name)) return unless(false);
  // The only adapter method allowed: it is read-only, and incremental models need it.
  const listsColumns = (start: number) =>
    [0, 1, 2, 3].map((offset) => at(start + offset)).join('') === COLUMNS_CALL;
  if (listsColumns(0) || listsColumns(-2)) return undefined;
  if (at(-1) === '.') {
    const isPackage = at(-3) !== '.' && (at(-2) === 'dbt' || scope.packages.has(at(-2)));
    return unless(!name.startsWith('_') && (!isCall || isPackage || dbt.METHODS.has(name)));
  }
  if (at(-1) === '|') {
    // `map` applies the filter that its first argument names.
    const mapsSafely = at(2) === 'attribute' || (/^'(lower|upper|trim)'$/.test(at(2)) && at(3) === ')');
    return unless(dbt.FILTERS.has(name) && (name !== 'map' || mapsSafely), `the filter \`${name}\``);
  }
  const isTest = at(-1) === 'is' || (at(-1) === 'not' && at(-2) === 'is');
  if (isTest || dbt.KEYWORDS.has(name) || at(1) === '=') return undefined;

  const member = at(1) === '.' ? at(2) : '';
  const path = `\`${member ? `${name}.${member}` : name}\``;
  if (name === 'target') return unless(dbt.TARGET_FIELDS.has(member), path);
  if (name === 'dbt') return unless(dbt.PORTABLE_MACROS.has(member) && at(3) === '(', path);
  if (dbt.INTERNALS.has(name)) return path;
  if (name === 'config') return 'a `config` that is not a standalone `{{ config(name=value) }}` tag';
  if (isCall) {
    const isKnown = dbt.FUNCTIONS.has(name) || scope.macros.has(name);
    return unless(isKnown, `\`${name}\`, which is not a macro of this project`);
  }
  if (scope.packages.has(name) && member && at(3) === '(') return undefined;
  const isData = dbt.VALUES.has(name) || (scope.hasVariable(name) && !dbt.FUNCTIONS.has(name));
  return unless(isData, `${path}, which is not a variable set earlier in the same or an outer block`);
}

/** The same for one argument of `config()`. */
export function findForbiddenInSetting(argument: string[], scope: JinjaScope): string | undefined {
  const [name = '', equals, ...value] = argument;
  if (!isName(name) || equals !== '=' || splitAt(',', value).length > 1) return 'a setting without a name';
  if (dbt.RISKY_SETTING.test(name)) return `\`${name}\``;
  if (name === 'materialized' && !dbt.MATERIALIZATIONS.has(value.join('').slice(1, -1))) {
    return `the materialization ${value.join('')}`;
  }
  return findForbidden(value, scope);
}
