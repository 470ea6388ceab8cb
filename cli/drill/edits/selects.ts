// The clauses of a SELECT, its joins and its conditions.
import { type Change, insert, replace } from './changes.js';
import { COLUMN, findAll, type Part, pattern, slice, split } from './outline.js';

export interface Clause {
  keyword: Part;
  body: Part;
}

export interface Item {
  whole: Part;
  expression: Part;
  /** Its alias or its column's name, as written. */
  name?: Part;
}

export interface Select {
  /** By the first word of the keyword, such as `group`. */
  clauses: Partial<Record<string, Clause>>;
  list: Clause;
  items: Item[];
  joins: Join[];
  /** It is a branch of a union, an intersect or an except. */
  isBranch: boolean;
}

export interface Join {
  /** Such as `left outer join`. */
  keyword: Part;
  on?: Part;
}

const SET_OPERATOR = /\b(?:union|intersect|except)\b/;
const KEYWORD = pattern`(?<![\w.]|\bas\s+)(?:(?<!distinct\s+)from|where|(?:group|order)\s+by|having|window|qualify|limit)\b|\bselect(?:\s+distinct(?:\s+on\s*\(·*\))?)?(?!\w)|${SET_OPERATOR.source}|;`;
const JOIN = /\b(?:(?:natural|asof|positional|cross|inner|left|right|full|outer|semi|anti)\s+)*join\b/;

/** What follows each match, up to the next. */
function clausesOf(part: Part, keyword: RegExp): Clause[] {
  return findAll(part, keyword).map(([found], at, all) => ({
    keyword: found,
    body: slice(part, found.end - part.start, (all[at + 1]?.[0].start ?? part.end) - part.start),
  }));
}

/** Those outside all brackets. */
export function selectsOf(level: Part): Select[] {
  const selects: Select[] = [];
  const isBranch = SET_OPERATOR.test(level.outline);
  let current: Select | undefined;
  for (const clause of clausesOf(level, KEYWORD)) {
    const [word] = /^\w+/.exec(clause.keyword.masked) ?? [];
    if (word === 'select') {
      current = {
        clauses: {},
        list: clause,
        items: split(clause.body, /,/).map(toItem),
        joins: [],
        isBranch,
      };
      selects.push(current);
    } else if (!word || SET_OPERATOR.test(word)) current = undefined;
    else if (current) {
      current.clauses[word] ??= clause;
      if (word === 'from') current.joins = clausesOf(clause.body, JOIN).map(toJoin);
    }
  }
  return selects;
}

function toItem(whole: Part): Item {
  const [aliased] = findAll(whole, /^([^]*)\bas\s+(\w+|"·*")$/);
  if (aliased) return { whole, expression: aliased[1], name: aliased[2] };
  const name = isColumn(whole) ? findAll(whole, /\w+$|"·*"$/)[0]?.[0] : undefined;
  return { whole, expression: whole, name };
}

const toJoin = ({ keyword, body }: Clause): Join => ({ keyword, on: findAll(body, /\bon\b([^,]+)/)[0]?.[1] });

const WHOLE_COLUMN = pattern`^${COLUMN}$`;
export const isColumn = ({ outline }: Part) => WHOLE_COLUMN.test(outline);

/** Not the one in `between a and b`. */
export const AND = /\band\b(?<!\bbetween\b(?:(?!\band\b)[^])*and)/;
export const conjuncts = (condition: Part) => split(condition, AND);

export const filtersOf = ({ clauses }: Select) =>
  [clauses.where, clauses.having, clauses.qualify].filter((clause) => clause !== undefined);

/** The comparisons and other tests that `and` and `or` combine. */
export function predicates(condition: Part): Part[] {
  return split(condition, /\bor\b/)
    .flatMap(conjuncts)
    .flatMap((part) => {
      const inner = findAll(part, /^\((·*)\)$/)[0]?.[1];
      return inner && !/^(select|with)\b/.test(inner.masked) ? predicates(inner) : [part];
    });
}

/** Keeps the name of the output column. */
export function replaceExpression({ whole, expression, name }: Item, text: string): Change {
  return replace(expression, whole === expression && name ? `${text} as ${name.text}` : text);
}

export function addFilter({ clauses: { from, where } }: Select, condition: string): Change[] {
  if (where) return [insert(where.body.start, `${condition} and `)];
  // A macro after the tables may hold any clause.
  if (!from || /\s¶+$/.test(from.body.outline)) return [];
  return [insert(from.body.end, `\nwhere ${condition}`)];
}
