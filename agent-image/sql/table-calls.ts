// The one reader of dbt's `ref()` and `source()`.
import { isString, parseTags, splitAt, type Tag } from './jinja-tags.js';

export interface TableCall {
  by: 'ref' | 'source';
  /** As written: `[model]`, `[package, model]` or `[source, table]`. */
  args: string[];
  /** The node's name in the graph: `model` or `source.table`. */
  name: string;
  version?: string;
}

const isVersion = ([key, equals]: string[]) => equals === '=' && (key === 'v' || key === 'version');

/** The call that these Jinja tokens are, if its arguments are constants. */
function parseCall([by, open, ...rest]: string[]): TableCall | undefined {
  if ((by !== 'ref' && by !== 'source') || open !== '(' || rest.pop() !== ')') return undefined;
  const given = splitAt(',', rest).filter((arg) => arg.length > 0);
  const values = given.filter((arg) => !isVersion(arg)).map((arg) => (arg[1] === '=' ? arg.slice(2) : arg));
  if (values.length === 0 || !values.every((value) => value.length === 1 && isString(value[0])))
    return undefined;
  const args = values.map(([value = '']) => value.slice(1, -1));
  const version = given.find(isVersion)?.slice(2).join('').replaceAll(/['"]/g, '');
  return { by, args, name: args.slice(by === 'ref' ? -1 : 0).join('.'), version };
}

/** The call in a tag that holds nothing else, as `{{ ref('a') }}` does. */
export function tableCallIn(tag: Tag | undefined): TableCall | undefined {
  return tag?.closed && tag.statement === '' ? parseCall(tag.tokens) : undefined;
}

/** The call that a text is, with or without its braces. */
export function parseTableCall(text: string): TableCall | undefined {
  const braced = text.trim().startsWith('{{') ? text.trim() : `{{ ${text} }}`;
  const [tag] = parseTags(braced);
  return tag?.end === braced.length ? tableCallIn(tag) : undefined;
}

/** Every call among Jinja tokens, also in a macro's arguments. One that computes its arguments has only `by`. */
export function findTableCalls(tokens: string[]): (Pick<TableCall, 'by'> & Partial<TableCall>)[] {
  return tokens.flatMap((by, at) => {
    if ((by !== 'ref' && by !== 'source') || tokens[at + 1] !== '(') return [];
    return parseCall(tokens.slice(at, tokens.indexOf(')', at) + 1)) ?? { by };
  });
}
