// Other ways to write an expression or a clause.
import { type Change, replace, swap } from './changes.js';
import {
  COLUMN,
  contains,
  findAll,
  LITERAL,
  neighbours,
  type Part,
  pattern,
  split,
  TERM,
  varies,
} from './outline.js';
import { addFilter, conjuncts, isColumn, predicates, type Select } from './selects.js';
import { calls, conditions, search, type SqlFile } from './sql-files.js';

const OPERAND = String.raw`${TERM}(?:\s*[-+*/]\s*${TERM})*`;
const WHOLE_TERM = pattern`^${TERM}$`;
const asTerm = ({ text, outline }: Part) => (WHOLE_TERM.test(outline) ? text : `(${text})`);

const predicatesLike = (file: SqlFile, regex: RegExp) =>
  conditions(file)
    .filter((condition) => !/[§¶]/.test(condition.outline))
    .flatMap(predicates)
    .flatMap((predicate) => findAll(predicate, regex));

export function commuted(file: SqlFile): Change[] {
  const values = file.selects.flatMap(({ items }) => items.map(({ expression }) => expression));
  return [
    ...predicatesLike(file, pattern`^(${OPERAND})\s*(?:=|<>|!=)\s*(${OPERAND})$`),
    ...[...values, ...file.levels].flatMap((value) =>
      findAll(value, pattern`^(${TERM})\s*[+*]\s*(${TERM})$`),
    ),
  ]
    .map(([, left, right]) => swap(left, right))
    .concat(
      conditions(file)
        .filter((condition) => !varies(condition) && !/\bor\b/.test(condition.outline))
        .flatMap((condition) =>
          neighbours(conjuncts(condition)).map(([first, second]) => swap(first, second)),
        ),
    );
}

export function flippedComparisons(file: SqlFile): Change[] {
  const flip = (operator: string) => operator.replace(/[<>]/, (sign) => (sign === '<' ? '>' : '<'));
  return [
    ...predicatesLike(file, pattern`^(${OPERAND})\s*([<>]=?)\s*(${OPERAND})$`).map(
      ([whole, left, operator, right]) => replace(whole, `${right.text} ${flip(operator.text)} ${left.text}`),
    ),
    ...predicatesLike(file, pattern`^(${OPERAND})\s*(?:<>|!=)\s*(${OPERAND})$`).map(([whole, left, right]) =>
      replace(whole, `not (${left.text} = ${right.text})`),
    ),
    ...predicatesLike(file, pattern`^(${TERM})\s+is\s+not\s+null$`).map(([whole, value]) =>
      replace(whole, `not (${value.text} is null)`),
    ),
  ];
}

const JOIN_SPELLINGS = [
  ['join', 'inner join'],
  ...['left', 'right', 'full'].map((side) => [`${side} join`, `${side} outer join`]),
];

export function joinSpellings({ selects }: SqlFile): Change[] {
  return selects
    .flatMap(({ joins }) => joins)
    .flatMap(({ keyword }) => {
      const spellings = JOIN_SPELLINGS.find((pair) => pair.includes(keyword.masked)) ?? [];
      return spellings.filter((other) => other !== keyword.masked).map((other) => replace(keyword, other));
    });
}

const SHORT_CAST = pattern`(?<![\w.:'"¶)\]]|\b(?:over|interval\s+\S+)\s+)((?!over\b|filter\b)\w+\(·*\)|${COLUMN})::(\w+(?:\(·*\))?)(?![\w¶]|\s*[[(]|\s+(?:precision|varying|with|without)\b)`;

export function castSpellings(file: SqlFile): Change[] {
  return [
    ...search(file, SHORT_CAST).map(([whole, value, type]) =>
      replace(whole, `cast(${value.text} as ${type.text})`),
    ),
    ...search(file, /(?<![\w.])cast\s*\((·*)\)(?![[.])/).flatMap(([whole, inside]) =>
      findAll(inside, /^([^§]+)\bas\s+(\w+(?:\(·*\))?|¶+)$/).map(([, value, type]) =>
        replace(whole, `${asTerm(value)}::${type.text}`),
      ),
    ),
  ];
}

export function countSpellings(file: SqlFile): Change[] {
  return calls(file, 'count')
    .filter(({ inside }) => /^[*1]$/.test(inside.text))
    .map(({ whole, name, inside }) => replace(whole, `${name.text}(${inside.text === '*' ? '1' : '*'})`));
}

export function coalesceAsCase(file: SqlFile): Change[] {
  return calls(file, 'coalesce|ifnull').flatMap(({ whole, args: [value, fallback, ...more] }) =>
    value && fallback && more.length === 0 && !varies(whole)
      ? [
          replace(
            whole,
            `case when ${asTerm(value)} is not null then ${value.text} else ${fallback.text} end`,
          ),
        ]
      : [],
  );
}

export function spelledOutRanges(file: SqlFile): Change[] {
  const between = pattern`^(${TERM})\s+between\s+(${OPERAND})\s+and\s+(${OPERAND})$`;
  const literals = pattern`^${LITERAL}(?:\s*,\s*${LITERAL}){0,5}$`;
  return [
    ...predicatesLike(file, between).map(([whole, { text }, low, high]) =>
      replace(whole, `${text} >= ${low.text} and ${text} <= ${high.text}`),
    ),
    ...predicatesLike(file, pattern`^(${TERM})\s+(not\s+)?in\s*\((·*)\)$`)
      .filter(([, , , list]) => literals.test(list.outline))
      .map(([whole, value, not, list]) => {
        const tests = split(list, /,/).map(({ text }) => `${value.text} ${not.text ? '<>' : '='} ${text}`);
        return replace(whole, `(${tests.join(not.text ? ' and ' : ' or ')})`);
      }),
  ];
}

function groupKeys({ clauses: { group }, list, items }: Select): Change[] {
  const hasStar = items.some(({ expression }) => /^(\S+\.)?\*|^columns\b/.test(expression.outline));
  if (!group || varies(group.body) || /[§¶]/.test(list.body.outline) || hasStar) return [];
  const keys = split(group.body, /,/).map(({ text }) =>
    /^\d+$/.test(text) ? items[Number(text) - 1] : items.find(({ expression }) => expression.text === text),
  );
  const known = keys.filter((key) => key !== undefined);
  if (known.length < keys.length) return [];
  const spellings = [known.map((key) => items.indexOf(key) + 1).join(', ')];
  if (known.every(({ expression }) => isColumn(expression))) {
    const names = known.map(({ expression }) => expression.text);
    spellings.push(names.join(', '), names.toReversed().join(', '));
    const isAggregate = (value: Part) => /^(sum|count|min|max|avg)\(·*\)$/.test(value.outline);
    if (items.every((item) => known.includes(item) || isAggregate(item.expression))) spellings.push('all');
  }
  return spellings.map((text) => replace(group.body, text));
}

export const groupBySpellings = ({ selects }: SqlFile) => selects.flatMap(groupKeys);

export function trueFilters({ selects }: SqlFile): Change[] {
  return selects
    .filter(({ clauses: { from, where } }) => where ?? (from && !varies(from.body)))
    .flatMap((select) => ['true', '1 = 1'].flatMap((condition) => addFilter(select, condition)));
}

/** An output with no alias is named after its expression, so writing that another way renames the column. */
export function keepsNames({ selects }: SqlFile, { splices }: Change): boolean {
  return !selects.some(({ items }) =>
    items.some(({ whole, name }) => !name && splices.some((each) => contains(whole, each))),
  );
}
